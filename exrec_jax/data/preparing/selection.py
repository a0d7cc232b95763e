"""Chooses one clause for each review and keeps the rows that a model can learn from."""

import itertools
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.preparing import drops as reasons
from exrec_jax.data.preparing.reviews import Reviews


def codes(column: pa.ChunkedArray) -> np.ndarray:
    """Numbers a column's distinct values, by their hashes: Arrow's dictionary would hold all the text a second time."""
    cells = itertools.chain.from_iterable(chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks)
    hashes = np.fromiter(map(hash, cells), np.int64, len(column))
    return np.searchsorted(np.sort(hashes), hashes).astype(np.int32)


def first_of_each(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The positions, in order, at which each pair of codes first occurs."""
    return np.sort(np.unique(left.astype(np.int64) << 32 | right, return_index=True)[1])


def k_core(user: np.ndarray, item: np.ndarray, k: int) -> np.ndarray:
    """The positions of the largest set of rows in which every user and every item has at least `k`."""
    kept = np.arange(len(user))
    while True:
        dense = (np.bincount(user)[user] >= k) & (np.bincount(item)[item] >= k)
        if dense.all():
            return kept
        kept, user, item = kept[dense], user[dense], item[dense]


class Selector:
    """Selects among the clauses of the usable reviews."""

    def __init__(self, reviews: Reviews) -> None:
        self._reviews, usable = reviews, reviews.usable
        self._feature, self._text = codes(reviews.clauses["feature"]), codes(reviews.clauses["text"])
        # Ratings without words are no copies of one another.
        wordless = np.flatnonzero(pc.equal(reviews.clauses["text"], ""))
        self._text[wordless] = len(self._text) + np.arange(len(wordless))
        self._featureless = pc.equal(reviews.clauses["feature"], "").to_numpy()
        explained = np.zeros_like(usable)
        explained[reviews.owner] = True
        rows = np.flatnonzero(usable & explained)
        self._rows = rows[first_of_each(reviews.user[rows], reviews.item[rows])]
        self._dropped = {
            reasons.NO_CLAUSE: int(usable.sum()) - len(rows),
            reasons.SAME_PAIR: len(rows) - len(self._rows),
        }

    def select(self, min_reviews: int, min_feature_count: int) -> tuple[np.ndarray, Counter[str]]:
        """Returns the chosen clauses in source order, and the count of reviews dropped for each reason.

        A review whose best feature is rare falls back on its next. That, and each dropped row, changes the counts
        of features, users and items, so the steps repeat until every limit holds at once.
        """
        reviews, dropped = self._reviews, Counter(self._dropped)
        rows = self._rows
        allowed = np.flatnonzero(np.isin(reviews.owner, rows))
        allowed = allowed[self._is_common(allowed, among=allowed, minimum=min_feature_count)]
        while True:
            allowed = allowed[np.isin(reviews.owner[allowed], rows)]
            chosen = allowed[np.unique(reviews.owner[allowed], return_index=True)[1]]
            dropped[reasons.RARE_FEATURE] += len(rows) - len(chosen)
            distinct = chosen[first_of_each(reviews.user[reviews.owner[chosen]], self._text[chosen])]
            dropped[reasons.SAME_CLAUSE] += len(chosen) - len(distinct)
            rows = reviews.owner[distinct]
            chosen = distinct[k_core(reviews.user[rows], reviews.item[rows], min_reviews)]
            dropped[reasons.SPARSE] += len(distinct) - len(chosen)
            rows = reviews.owner[chosen]
            if self._is_common(chosen, among=chosen, minimum=min_feature_count).all():
                return chosen, dropped
            allowed = allowed[self._is_common(allowed, among=chosen, minimum=min_feature_count)]

    def _is_common(self, clauses: np.ndarray, among: np.ndarray, minimum: int) -> np.ndarray:
        counts = np.bincount(self._feature[among], minlength=len(self._feature))
        return (counts[self._feature[clauses]] >= minimum) | self._featureless[clauses]
