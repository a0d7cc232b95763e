"""Numbers the entries of each group, so that a caller can keep the first few of each."""

import numpy as np


def places_in_sorted(group: np.ndarray) -> np.ndarray:
    """Returns each entry's place within its group, from 0. `group` must not fall."""
    return np.arange(len(group)) - np.searchsorted(group, group)


def places_in_groups(group: np.ndarray, key: np.ndarray | None = None) -> np.ndarray:
    """Returns each entry's place within its group, from 0, by rising `key` and then by position."""
    order = np.lexsort((group,) if key is None else (key, group))
    places = np.empty(len(group), np.int64)
    places[order] = places_in_sorted(group[order])
    return places
