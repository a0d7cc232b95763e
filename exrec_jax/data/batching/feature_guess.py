"""Guesses the feature that a user would name for an item, by pointwise mutual information (NETE, section 4)."""

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from exrec_jax.data.batching.history import History


class FeatureGuesser:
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
