"""score(user, j) = boost[j] Σᵢ history[user, i] B[i, j] + prior popularity[j], over the user's items i."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from scipy import sparse

from exrec_jax.components.ranking.metrics import NO_ITEM
from exrec_jax.components.ranking.weights import Weights, weights_from


@dataclasses.dataclass(frozen=True)
class Model:
    weights: Weights
    histories: sparse.csr_array  # Users by items. Every reviewed item has an entry, even one of strength 0.
    boost: np.ndarray
    popularity: np.ndarray
    prior: float

    def scores(self, histories: sparse.csr_array) -> np.ndarray:
        """Returns every item's score for each of `histories`."""
        scores = self.weights.spread(histories)
        scores *= self.boost
        scores += self.prior * self.popularity
        return scores

    def contributions(self, history: sparse.csr_array, items: np.ndarray) -> np.ndarray:
        """Returns the terms of the sum for one history: a row for each of its entries, a column for each of `items`."""
        return history.data[:, None] * self.weights.between(history.indices, items) * self.boost[items]

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            **self.weights.arrays(),
            "history_strength": self.histories.data,
            "history_item": self.histories.indices,
            "history_start": self.histories.indptr,
            "boost": self.boost,
            "popularity": self.popularity,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prior: float) -> "Model":
        histories = sparse.csr_array(
            (arrays["history_strength"], arrays["history_item"], arrays["history_start"]),
            shape=(len(arrays["history_start"]) - 1, len(arrays["boost"])),
        )
        return cls(weights_from(arrays), histories, arrays["boost"], arrays["popularity"], prior)


def best(scores: np.ndarray, k: int) -> np.ndarray:
    """Returns each row's `k` best items, the lower number first among equals. A score of -inf is never chosen."""
    lists = np.full((len(scores), k), NO_ITEM)
    reach = min(k, scores.shape[1])
    if reach:
        least = np.maximum(np.partition(scores, -reach, axis=1)[:, -reach], np.finfo(scores.dtype).min)
        row, item = np.divmod(np.flatnonzero(scores >= least[:, None]), scores.shape[1])
        item = item[np.lexsort((-scores[row, item], row))]
        place = np.arange(len(row)) - np.searchsorted(row, row)
        lists[row[place < k], place[place < k]] = item[place < k]
    return lists
