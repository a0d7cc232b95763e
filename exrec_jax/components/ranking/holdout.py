"""Rows to fit on, and the liked items that were held out from them."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from exrec_jax.components.ranking.interactions import ANONYMOUS, Interactions
from exrec_jax.components.ranking.metrics import LENGTH, ndcg
from exrec_jax.components.ranking.model import Model, best
from exrec_jax.components.ranking.signals import Signals

# Scores held at once: users times items.
_AT_ONCE = 3_000_000


class Holdout:
    """`users` are those who liked a held-out item that they had not reviewed before, or a seeded sample of them."""

    def __init__(self, signals: Signals, held: Interactions, most_users: int) -> None:
        self.signals = signals
        known, items = signals.histories, len(held.items)
        pairs = (held.user * items + held.item)[held.liked & (held.user != ANONYMOUS)]
        user, item = np.divmod(np.setdiff1d(pairs, known.user * items + known.item), items)
        self.users = np.sort(np.random.default_rng(0).permutation(np.unique(user))[:most_users])
        liked = sparse.csr_array((np.ones(len(user), bool), (user, item)), shape=(len(held.users), items))
        self.liked = liked[self.users]

    def lists(self, model: Model, scores: Callable[[sparse.csr_array], np.ndarray] | None = None) -> np.ndarray:
        """Returns each user's best items, by the model or by other `scores`, among those the user has not reviewed."""
        step = max(1, _AT_ONCE // len(model.boost))
        lists = []
        for start in range(0, len(self.users), step):
            histories = model.histories[self.users[start : start + step]]
            block = (scores or model.scores)(histories)
            block[histories.tocoo().coords] = -np.inf
            block[:, self.signals.reviews == 0] = -np.inf
            lists.append(best(block, LENGTH))
        return np.concatenate(lists)

    def ndcg(self, model: Model) -> np.ndarray:
        return ndcg(self.lists(model), self.liked)
