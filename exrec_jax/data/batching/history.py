"""The training rows, indexed by user and by item. This is all that a model may know of the past."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from exrec_jax.data.corpus.format import SCHEMA

UNKNOWN = 0
# Bounds the work for one user or item, however many reviews it has.
MAX_CANDIDATES = 512
# Rows that bring their own histories: `sources` has the words to add and then the sentences, and `reviews` a hash of
# each review that the row rests on, so that an update can tell when one is gone.
PLANNED_SCHEMA = pa.schema([*SCHEMA, ("sources", pa.list_(pa.string())), ("reviews", pa.list_(pa.binary()))])


def strings(column: pa.ChunkedArray) -> Iterator[str]:
    """Yields a column's values without holding them all as Python objects."""
    for start in range(0, len(column), 65_536):
        yield from column.slice(start, 65_536).to_pylist()


class Owners:
    """Users or items: their IDs, numbered from 1, and the training rows of each. Number 0 is any unseen ID."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        distinct = pc.unique(column)
        self.ids: list[str] = distinct.to_pylist()
        self.count = len(self.ids) + 1
        self.of_row: np.ndarray = pc.index_in(column, distinct).to_numpy().astype(np.int32) + 1
        self._numbers = {name: number for number, name in enumerate(self.ids, 1)}
        # Rows are ordered by a multiplicative hash, so that a cap takes a fixed, even sample.
        scattered = np.arange(len(column), dtype=np.uint32) * np.uint32(2654435761)
        self._rows = np.lexsort((scattered, self.of_row))
        self._starts = np.searchsorted(self.of_row[self._rows], np.arange(self.count + 1))

    def number(self, name: str) -> int:
        return self._numbers.get(name, UNKNOWN)

    def rows(self, number: int, limit: int | None = MAX_CANDIDATES) -> np.ndarray:
        return self._rows[self._starts[number] : self._starts[number + 1]][:limit]


class History:
    def __init__(self, table: pa.Table, rating_scale: Sequence[float] | None = None) -> None:
        self.planned = set(PLANNED_SCHEMA.names) <= set(table.column_names)
        self.table = table.select((PLANNED_SCHEMA if self.planned else SCHEMA).names).combine_chunks()
        self.users = Owners(self.table["user"])
        self.items = Owners(self.table["item"])
        self.ratings: np.ndarray = self.table["rating"].to_numpy()
        low, high = rating_scale or self.rating_range
        # What ratings could be given, where `rating_range` is what was given.
        self.rating_scale = float(low), float(high)

    def __len__(self) -> int:
        return self.table.num_rows

    def values(self, column: str, rows: np.ndarray) -> list[str]:
        return self.table[column].take(pa.array(rows, pa.int64())).to_pylist()

    @functools.cached_property
    def features(self) -> frozenset[str]:
        return frozenset(pc.unique(self.table["feature"]).to_pylist()) - {""}

    @functools.cached_property
    def rating_range(self) -> tuple[float, float]:
        return float(self.ratings.min()), float(self.ratings.max())


class FeatureGuesser:
    """Guesses the feature that a user would name for an item, by pointwise mutual information (NETE, section 4)."""

    def __init__(self, history: History) -> None:
        self._history = history
        distinct = pc.unique(history.table["feature"])
        self._names = distinct.to_pylist()
        self._of_row = pc.index_in(history.table["feature"], distinct).to_numpy()
        self._counts = np.bincount(self._of_row) * np.array([name != "" for name in self._names])
        shape = (history.users.count, len(self._names))
        used = sparse.csr_array((np.ones(len(history)), (history.users.of_row, self._of_row)), shape=shape).sign()
        self._together = (used.T @ used).tocsr()
        self._users_of = np.asarray(used.sum(0))
        self._some_row = np.unique(self._of_row, return_index=True)[1]

    def guess(self, user: int, item: int) -> tuple[str, str]:
        """Returns the item's feature with the highest summed PMI with the user's features, and an opinion of it."""
        history = self._history
        rows = history.items.rows(item)
        rows = rows[self._counts[self._of_row[rows]] > 0]
        if not len(rows):
            rows = self._some_row[[self._counts.argmax()]]
        offered, first, mentions = np.unique(self._of_row[rows], return_index=True, return_counts=True)
        liked = np.unique(self._of_row[history.users.rows(user)])
        expected = np.outer(self._users_of[offered], self._users_of[liked]) / len(history.users.ids)
        # Adding one to both counts keeps features that were seen once from winning every time.
        information = np.log((self._together[offered][:, liked].toarray() + 1) / (expected + 1)).sum(1)
        best = np.lexsort((mentions, information))[-1]
        return self._names[offered[best]], history.values("opinion", rows[first[best : best + 1]])[0]
