"""An item's score as a sum over the user's items, whichever way the weights between items were found."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np
from scipy import sparse

from exrec_jax.components.ranking.ease import DenseWeights, FactoredWeights
from exrec_jax.components.ranking.matrices import best, by_lengths, from_parts, parts_of, progress, ranges

_SAMPLED_ITEMS = 1000
_LEAST_SCALE = 1e-3
_SCORES_AT_ONCE, _USERS_AT_ONCE = 3_000_000, 500


@dataclasses.dataclass(frozen=True)
class SparseWeights:
    """A positive weight for each link."""

    matrix: sparse.csr_array

    def spread(self, histories: sparse.csr_array) -> np.ndarray:
        return (histories @ self.matrix).toarray()

    def between(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.matrix[sources][:, targets].toarray()

    def arrays(self) -> dict[str, np.ndarray]:
        return parts_of("links", self.matrix)


Weights = DenseWeights | FactoredWeights | SparseWeights


def _weights_from(arrays: Mapping[str, np.ndarray]) -> Weights:
    """Undoes `arrays()`."""
    if "matrix" in arrays:
        return DenseWeights(arrays["matrix"])
    if "links_data" in arrays:
        return SparseWeights(from_parts("links", arrays))
    features = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape=tuple(arrays["features"]))
    return FactoredWeights(features, arrays["factors"], arrays["source_scale"], arrays["target_scale"], arrays["own"])


@dataclasses.dataclass(frozen=True)
class WordWeights:
    """Stands in for B where an item is `cold`, sharing no user with any other: `scale` times the cosine of words."""

    vectors: sparse.csr_array
    cold: np.ndarray
    scale: float

    @classmethod
    def fit(cls, vectors: sparse.csr_array, cold: np.ndarray, weights: Weights) -> "WordWeights":
        """The scale is the slope of B on the cosine, so that a new item gets what others with such words get."""
        if not np.diff(vectors.indptr)[cold].any():
            return cls(vectors, cold, 0)
        known = np.random.default_rng(0).permutation(np.flatnonzero(~cold))[:_SAMPLED_ITEMS]
        cosines = (vectors[known] @ vectors[known].T).toarray()
        np.fill_diagonal(cosines, 0)
        slope = np.vdot(cosines, weights.between(known, known)) / (np.vdot(cosines, cosines) or 1)
        return cls(vectors, cold, max(float(slope), _LEAST_SCALE))

    @functools.cached_property
    def _factors(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        cold, warm = (sparse.diags_array(part, dtype=np.float32) @ self.vectors for part in (self.cold, ~self.cold))
        return sparse.hstack([self.vectors, cold], "csr"), self.scale * sparse.hstack([cold, warm]).T.tocsr()

    def spread(self, histories: sparse.csr_array) -> sparse.csr_array:
        left, right = self._factors
        own = histories.copy()
        own.data *= self.scale * (self.cold[own.indices] & (left.indptr[own.indices] < left.indptr[own.indices + 1]))
        return histories @ left @ right - own

    def between(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        linked = (self.cold[sources, None] | self.cold[targets]) & (sources[:, None] != targets)
        return self.scale * linked * (self.vectors[sources] @ self.vectors[targets].T).toarray()

    def arrays(self) -> dict[str, np.ndarray]:
        return {**parts_of("words", self.vectors), "cold": self.cold, "word_scale": np.array([self.scale])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "WordWeights":
        return cls(from_parts("words", arrays), arrays["cold"], arrays["word_scale"].item())


@dataclasses.dataclass(frozen=True)
class Model:
    """score(user, j) = boost[j] Σᵢ history[user, i] B[i, j] + prior popularity[j], over the user's items i."""

    weights: Weights
    words: WordWeights
    histories: sparse.csr_array  # Users by items. Every item that a user took up has an entry, even one of strength 0.
    boost: np.ndarray
    popularity: np.ndarray
    prior: float

    def scores(self, histories: sparse.csr_array) -> np.ndarray:
        """Returns every item's score for each of `histories`."""
        scores = self.weights.spread(histories)
        if self.words.scale:
            scores += self.words.spread(histories).toarray()
        scores *= self.boost
        scores += self.prior * self.popularity
        return scores

    def contributions(self, history: sparse.csr_array, items: np.ndarray) -> np.ndarray:
        """Returns the terms of the sum for one history: a row for each of its entries, a column for each of `items`."""
        weights = self.weights.between(history.indices, items)
        if self.words.scale:
            weights += self.words.between(history.indices, items)
        return history.data[:, None] * weights * self.boost[items]

    def lists(self, users: np.ndarray, k: int, seen: sparse.csr_array, offered: np.ndarray) -> np.ndarray:
        """Returns each user's `k` best items, of those `offered` and not in the user's row of `seen`."""
        linked = isinstance(self.weights, SparseWeights)
        step = _USERS_AT_ONCE if linked and not self.words.scale else max(1, _SCORES_AT_ONCE // len(offered))
        floor = np.where(offered, self.prior * self.popularity, -np.inf).astype(np.float32)
        popular, lists = np.argsort(-floor, kind="stable"), np.empty((len(users), k), int)
        # Users with as many items go together, so that their rows need little padding.
        order = np.argsort(np.diff(self.histories.indptr)[users], kind="stable")
        for start in progress(range(0, len(users), step), "Ranking"):
            block = order[start : start + step]
            histories, hidden = self.histories[users[block]], seen[users[block]]
            if linked:
                scores = self._linked_scores(histories, hidden, popular, k)
                scores.data *= self.boost[scores.indices]
                scores.data += floor[scores.indices]
            else:
                scores = self.scores(histories)
                scores[hidden.nonzero()] = scores[:, ~offered] = -np.inf
            lists[block] = best(scores, k)
        return lists

    def _linked_scores(
        self, histories: sparse.csr_array, hidden: sparse.csr_array, popular: np.ndarray, k: int
    ) -> sparse.csr_array:
        """No weight is negative, so an item without a link can be in a list only if it is among the most popular."""
        lengths = np.minimum(k + np.diff(hidden.indptr), len(popular))
        marks = np.full(lengths.sum(), np.finfo(np.float32).tiny)
        spare = by_lengths(marks, popular[ranges(0, lengths)], lengths, len(popular))
        scores = sparse.hstack([histories, spare, hidden * np.float32(-np.inf)], "csr") @ self._stacked
        return scores + self.words.spread(histories) if self.words.scale else scores

    @functools.cached_property
    def _stacked(self) -> sparse.csr_array:
        assert isinstance(self.weights, SparseWeights)
        same = sparse.eye_array(len(self.boost), dtype=np.float32, format="csr")
        return sparse.vstack([self.weights.matrix, same, same], "csr")

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            **self.weights.arrays(),
            **self.words.arrays(),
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
        words = WordWeights.from_arrays(arrays)
        return cls(_weights_from(arrays), words, histories, arrays["boost"], arrays["popularity"], prior)
