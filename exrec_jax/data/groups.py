"""Numbers groups of equal rows, and the entries of each, so that a caller can keep the first few."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def places_in_sorted(group: np.ndarray) -> np.ndarray:
    """Returns each entry's place within its group, from 0. `group` must not fall."""
    return np.arange(len(group)) - np.searchsorted(group, group)


def places_in_groups(group: np.ndarray, key: np.ndarray | None = None) -> np.ndarray:
    """Returns each entry's place within its group, from 0, by rising `key` and then by position."""
    order = np.lexsort((group,) if key is None else (key, group))
    places = np.empty(len(group), np.int64)
    places[order] = places_in_sorted(group[order])
    return places


def numbered(*columns: np.ndarray | pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Numbers the distinct rows of these columns in the order of their first appearance, without sorting."""
    if len(columns) > 1:
        return numbered(numbered(*columns[:-1]) << 32 | numbered(columns[-1]))
    encoded = pc.dictionary_encode(columns[0], null_encoding="encode")
    return np.asarray((encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded).indices, np.int64)


def firsts(numbers: np.ndarray) -> np.ndarray:
    """Returns where each of the `numbered` rows first appears."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
