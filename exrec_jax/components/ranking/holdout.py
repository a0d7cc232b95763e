"""Scores lists of recommended items against the items that each user went on to like."""

import dataclasses

import numpy as np
from scipy import sparse

from exrec_jax.components.ranking.interactions import ANONYMOUS, Interactions
from exrec_jax.components.ranking.matrices import NO_ITEM
from exrec_jax.components.ranking.model import Model
from exrec_jax.components.ranking.network import Examples
from exrec_jax.components.ranking.signals import Signals
from exrec_jax.data.corpus.events import numbers_in

LENGTH = 10
_DISCOUNTS = 1 / np.log2(np.arange(LENGTH) + 2)


def ndcg(lists: np.ndarray, liked: sparse.csr_array) -> np.ndarray:
    """Returns each user's NDCG with binary gains.

    `lists` has `LENGTH` item numbers for each user, padded with `NO_ITEM`. `liked` is a boolean matrix of users by
    items, with an item for every user.
    """
    ideal = np.cumsum(_DISCOUNTS)[np.minimum(liked.sum(axis=1), LENGTH) - 1]
    return _hits(lists, liked) @ _DISCOUNTS / ideal


def ranking_scores(lists: np.ndarray, liked: sparse.csr_array, catalogue: int) -> dict[str, float]:
    """Returns the means over users, and the share of the `catalogue` items on offer that some list holds."""
    return {
        "ndcg10": float(ndcg(lists, liked).mean()),
        "recall10": float((_hits(lists, liked).sum(axis=1) / liked.sum(axis=1)).mean()),
        "coverage": len(np.unique(lists[lists != NO_ITEM])) / catalogue,
    }


def _hits(lists: np.ndarray, liked: sparse.csr_array) -> np.ndarray:
    return liked[np.arange(len(lists))[:, None], lists].toarray() & (lists != NO_ITEM)


@dataclasses.dataclass(frozen=True)
class Holdout:
    """`users` are those who liked a held-out item that they had not seen before, in a seeded random order."""

    signals: Signals
    users: np.ndarray
    liked: sparse.csr_array
    seen: sparse.csr_array
    offered: np.ndarray

    @classmethod
    def of(cls, signals: Signals, held: Interactions) -> "Holdout":
        known, items = signals.histories, len(held.items)
        # Clicks are what there is to foresee only where nobody orders or reviews.
        wanted = held.liked & (held.seen | ~known.seen.any()) & (held.user != ANONYMOUS)
        user, item = np.divmod(held.pairs()[wanted], items)
        seen = signals.by_user(known.seen.astype(np.float32)).copy()
        seen.eliminate_zeros()
        liked = sparse.csr_array((np.ones(len(user), bool), (user, item)), shape=seen.shape) > seen
        users = np.random.default_rng(0).permutation(np.flatnonzero(np.diff(liked.indptr)))
        listed = numbers_in(held.items, held.catalogue["item"].combine_chunks()) >= 0
        return cls(signals, users, liked, seen, (signals.counts > 0) | listed)

    def part(self, users: slice | np.ndarray) -> "Holdout":
        return dataclasses.replace(self, users=self.users[users])

    def lists(self, model: Model) -> np.ndarray:
        return model.lists(self.users, LENGTH, self.seen, self.offered)

    def ndcg(self, model: Model) -> np.ndarray:
        return ndcg(self.lists(model), self.liked[self.users])

    def scores(self, model: Model) -> dict[str, float]:
        return ranking_scores(self.lists(model), self.liked[self.users], int(self.offered.sum()))

    def examples(self, share: float) -> Examples:
        """`share` is this fold's part of all that the network may learn from."""
        signals = self.signals
        places = signals.by_user(np.arange(len(signals.histories)))[self.users]
        return Examples(
            signals.links, places, signals.history_features, self.seen[self.users], self.liked[self.users], share
        )
