"""Steps on large matrices that the ranker's parts share."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from scipy import linalg, sparse
from tqdm import tqdm

from exrec_jax.data.groups import places_in_sorted

NO_ITEM = -1
_RANK = 64
_POWER_STEPS = 6


def progress(steps: Iterable[Any] | None, name: str, total: int | None = None) -> tqdm:
    """A bar that appears only if the work is slow."""
    return tqdm(steps, name, total, leave=False, delay=5, mininterval=2)


def best(scores: np.ndarray | sparse.csr_array, k: int) -> np.ndarray:
    """Returns each row's `k` best columns, the lower first among equals, padded with `NO_ITEM`.

    A score of -inf is never chosen, nor one that a sparse matrix lacks.
    """
    if isinstance(scores, np.ndarray):
        block = scores
    else:
        lengths = np.diff(scores.indptr)
        block = np.full((len(lengths), lengths.max(initial=0)), -np.inf, scores.dtype)
        block[np.arange(block.shape[1], dtype=lengths.dtype) < lengths[:, None]] = scores.data
    lists = np.full((len(block), k), NO_ITEM)
    if reach := min(k, block.shape[1]):
        least = np.maximum(np.partition(block, -reach, axis=1)[:, -reach], np.finfo(block.dtype).min)
        row, at = np.divmod(np.flatnonzero(block >= least[:, None]), block.shape[1])
        column = at if isinstance(scores, np.ndarray) else scores.indices[scores.indptr[row] + at]
        column, place = column[np.lexsort((column, -block[row, at], row))], places_in_sorted(row)
        lists[row[place < k], place[place < k]] = column[place < k]
    return lists


def ranges(starts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """Joins `range(start, start + length)` for each pair."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


def by_lengths(data: np.ndarray, columns: np.ndarray, lengths: np.ndarray, width: int) -> sparse.csr_array:
    """Returns the matrix whose rows have, in turn, so many of these entries."""
    starts = np.append(0, np.cumsum(lengths)).astype(np.int32)
    return sparse.csr_array((data, columns.astype(np.int32, copy=False), starts), shape=(len(lengths), width))


def largest_eigenpairs(times: Callable[[np.ndarray], np.ndarray], size: int) -> tuple[np.ndarray, np.ndarray]:
    """Of a symmetric operator, in rising order. Subspace iteration takes a fixed time, where ARPACK does not."""
    basis = np.random.default_rng(0).standard_normal((size, _RANK), np.float32)
    for _ in range(_POWER_STEPS):
        basis = linalg.qr(times(basis), mode="economic", check_finite=False)[0]
    values, rotation = linalg.eigh(basis.T @ times(basis))
    return values, basis @ rotation


def parts_of(name: str, matrix: sparse.csr_array) -> dict[str, np.ndarray]:
    return {f"{name}_{part}": np.asarray(getattr(matrix, part)) for part in ("data", "indices", "indptr", "shape")}


def from_parts(name: str, arrays: Mapping[str, np.ndarray]) -> sparse.csr_array:
    *parts, shape = (arrays[f"{name}_{part}"] for part in ("data", "indices", "indptr", "shape"))
    return sparse.csr_array(tuple(parts), shape=tuple(shape))
