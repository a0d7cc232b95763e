"""Scores lists of recommended items against the items that each user went on to like."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from exrec_jax.components.ranking.ease import NO_ITEM, Ease, best
from exrec_jax.components.ranking.interactions import ANONYMOUS, Interactions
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


# Scores held at once: users times items.
_AT_ONCE = 3_000_000


class Holdout:
    """`users` are those who liked a held-out item that they had not reviewed before, or a seeded sample of them."""

    def __init__(self, signals: Signals, held: Interactions, most_users: int) -> None:
        self.signals = signals
        known, items = signals.histories, len(held.items)
        # Clicks are what there is to foresee only where nobody orders or reviews.
        wanted = held.liked & (held.seen | ~known.seen.any()) & (held.user != ANONYMOUS)
        user, item = np.divmod(np.setdiff1d(held.pairs()[wanted], known.pairs()[known.seen]), items)
        self.users = np.sort(np.random.default_rng(0).permutation(np.unique(user))[:most_users])
        liked = sparse.csr_array((np.ones(len(user), bool), (user, item)), shape=(len(held.users), items))
        self.liked = liked[self.users]
        self._seen = sparse.csr_array((known.seen, known.item, signals.starts), shape=liked.shape)[self.users]
        self.offered = (signals.reviews > 0) | (numbers_in(held.items, held.catalogue["item"].combine_chunks()) >= 0)

    def lists(self, model: Ease, scores: Callable[[sparse.csr_array], np.ndarray] | None = None) -> np.ndarray:
        """Returns each user's best items, by the model or by other `scores`, among those the user has not reviewed."""
        step = max(1, _AT_ONCE // len(model.boost))
        lists = []
        for start in range(0, len(self.users), step):
            histories = model.histories[self.users[start : start + step]]
            block = (scores or model.scores)(histories)
            block[self._seen[start : start + step].nonzero()] = -np.inf
            block[:, ~self.offered] = -np.inf
            lists.append(best(block, LENGTH))
        return np.concatenate(lists)

    def ndcg(self, model: Ease) -> np.ndarray:
        return ndcg(self.lists(model), self.liked)
