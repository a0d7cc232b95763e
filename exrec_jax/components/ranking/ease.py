"""EASE's weights between items (Steck, 2019): B = I - P / diag(P), where P = (Z Zᵀ + penalty I)⁻¹.

Z has a row of features for each item. In the paper these are the users who took it up.
"""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np
from scipy import linalg, sparse

from exrec_jax.data.groups import places_in_sorted

NO_ITEM = -1
_RANK = 64
_POWER_STEPS = 6
_SAMPLED_ITEMS = 1000
_LEAST_SCALE = 1e-3


@dataclasses.dataclass(frozen=True)
class DenseWeights:
    """B itself."""

    matrix: np.ndarray

    @classmethod
    def solve(cls, gram: np.ndarray, penalty: float) -> "DenseWeights":
        """Overwrites `gram`, which is Z Zᵀ."""
        if not len(gram):  # LAPACK refuses an empty matrix.
            return cls(gram)
        gram[np.diag_indices_from(gram)] += penalty
        # By Cholesky and in place, which is several times faster than a general inverse. LAPACK fills one triangle.
        factor = linalg.cholesky(gram.T, overwrite_a=True, check_finite=False)
        matrix = linalg.lapack.spotri(factor, overwrite_c=True)[0].T
        matrix += np.tril(matrix, -1).T
        matrix /= -matrix.diagonal()
        np.fill_diagonal(matrix, 0)
        return cls(matrix)

    def spread(self, histories: sparse.csr_array) -> np.ndarray:
        """Returns `histories` times B."""
        return histories @ self.matrix

    def between(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Returns some rows and columns of B."""
        return self.matrix[np.ix_(sources, targets)]

    def arrays(self) -> dict[str, np.ndarray]:
        return {"matrix": self.matrix}


@dataclasses.dataclass(frozen=True)
class FactoredWeights:
    """Approximates B in memory that grows with the entries of Z, and not with the square of the items.

    Scale Z Zᵀ + penalty I by its diagonal D to I + M. Then (I + M)⁻¹ = I - M + M²(I + M)⁻¹, and the last term matters
    only along M's largest eigenvalues, where it is F Fᵀ. Off the diagonal M = Y Yᵀ, with Y = Z / √D. So
    B[i, j] = (Y[i]·Y[j] - F[i]·F[j]) √D[j] / (√D[i] (1 + F[j]·F[j])).
    """

    features: sparse.csr_array  # Y
    factors: np.ndarray  # F
    source_scale: np.ndarray
    target_scale: np.ndarray
    own: np.ndarray  # What the formula gives for B[j, j], which must be 0.

    @classmethod
    def solve(cls, features: sparse.csr_array, penalty: float) -> "FactoredWeights":
        root = np.sqrt(features.power(2).sum(axis=1) + np.float32(penalty))
        # A feature of a single item adds to D alone.
        shared = np.flatnonzero(np.bincount(features.indices) > 1)
        scaled = sparse.csr_array(sparse.diags_array(1 / root) @ features[:, shared])
        diagonal = scaled.power(2).sum(axis=1)
        values, vectors = _largest_eigenpairs(scaled, diagonal)
        # I + M is positive definite, so only rounding could take an eigenvalue to -1.
        factors = np.ascontiguousarray(vectors * (values / np.sqrt(np.maximum(1 + values, 1e-3))))
        lengths = np.square(factors).sum(axis=1)
        return cls(scaled, factors, 1 / root, root / (1 + lengths), (diagonal - lengths) / (1 + lengths))

    def spread(self, histories: sparse.csr_array) -> np.ndarray:
        scaled = histories.copy()
        scaled.data *= self.source_scale[scaled.indices]
        scores = (self.features @ (scaled @ self.features).T.toarray(order="C")).T
        scores = (scores - (scaled @ self.factors) @ self.factors.T) * self.target_scale
        entries = histories.tocoo()
        scores[entries.row, entries.col] -= entries.data * self.own[entries.col]
        return scores

    def between(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        products = (self.features[sources] @ self.features[targets].T).toarray()
        products -= self.factors[sources] @ self.factors[targets].T
        products *= np.outer(self.source_scale[sources], self.target_scale[targets])
        return np.where(sources[:, None] == targets, 0, products)

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {name: getattr(self.features, name) for name in ("data", "indices", "indptr")}
        return {**vars(self), **parts, "features": np.array(self.features.shape)}


Weights = DenseWeights | FactoredWeights


def weights_from(arrays: Mapping[str, np.ndarray]) -> Weights:
    """Undoes `arrays()`."""
    if "matrix" in arrays:
        return DenseWeights(arrays["matrix"])
    features = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape=tuple(arrays["features"]))
    return FactoredWeights(features, arrays["factors"], arrays["source_scale"], arrays["target_scale"], arrays["own"])


def _largest_eigenpairs(features: sparse.csr_array, diagonal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of Y Yᵀ less its diagonal, by subspace iteration, whose time is fixed where ARPACK's depends on the spectrum."""

    def times(vectors: np.ndarray) -> np.ndarray:
        return features @ (features.T @ vectors) - diagonal[:, None] * vectors

    basis = np.random.default_rng(0).standard_normal((len(diagonal), _RANK), np.float32)
    for _ in range(_POWER_STEPS):
        basis = linalg.qr(times(basis), mode="economic", check_finite=False)[0]
    values, rotation = linalg.eigh(basis.T @ times(basis))
    return values, basis @ rotation


@dataclasses.dataclass(frozen=True)
class WordWeights:
    """Stands in for B where an item is `cold`, sharing no user with any other: `scale` times the cosine of words."""

    vectors: sparse.csr_array
    cold: np.ndarray
    scale: float

    @classmethod
    def fit(cls, vectors: sparse.csr_array, cold: np.ndarray, weights: Weights) -> "WordWeights":
        """The scale is the slope of B on the cosine, so that a new item gets what others with such words get."""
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
        return {**_parts("words", self.vectors), "cold": self.cold, "word_scale": np.array([self.scale])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "WordWeights":
        return cls(_matrix("words", arrays), arrays["cold"], arrays["word_scale"].item())


def _parts(name: str, matrix: sparse.csr_array) -> dict[str, np.ndarray]:
    return {f"{name}_{part}": np.asarray(getattr(matrix, part)) for part in ("data", "indices", "indptr", "shape")}


def _matrix(name: str, arrays: Mapping[str, np.ndarray]) -> sparse.csr_array:
    *parts, shape = (arrays[f"{name}_{part}"] for part in ("data", "indices", "indptr", "shape"))
    return sparse.csr_array(tuple(parts), shape=tuple(shape))


@dataclasses.dataclass(frozen=True)
class Ease:
    """score(user, j) = boost[j] Σᵢ history[user, i] B[i, j] + prior popularity[j], over the user's items i."""

    weights: Weights
    words: WordWeights
    histories: sparse.csr_array  # Users by items. Every reviewed item has an entry, even one of strength 0.
    boost: np.ndarray
    popularity: np.ndarray
    prior: float

    def scores(self, histories: sparse.csr_array) -> np.ndarray:
        """Returns every item's score for each of `histories`."""
        scores = self.weights.spread(histories)
        scores += self.words.spread(histories).toarray()
        scores *= self.boost
        scores += self.prior * self.popularity
        return scores

    def contributions(self, history: sparse.csr_array, items: np.ndarray) -> np.ndarray:
        """Returns the terms of the sum for one history: a row for each of its entries, a column for each of `items`."""
        weights = self.weights.between(history.indices, items) + self.words.between(history.indices, items)
        return history.data[:, None] * weights * self.boost[items]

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
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prior: float) -> "Ease":
        histories = sparse.csr_array(
            (arrays["history_strength"], arrays["history_item"], arrays["history_start"]),
            shape=(len(arrays["history_start"]) - 1, len(arrays["boost"])),
        )
        words = WordWeights.from_arrays(arrays)
        return cls(weights_from(arrays), words, histories, arrays["boost"], arrays["popularity"], prior)


def best(scores: np.ndarray, k: int) -> np.ndarray:
    """Returns each row's `k` best items, the lower number first among equals. A score of -inf is never chosen."""
    lists = np.full((len(scores), k), NO_ITEM)
    reach = min(k, scores.shape[1])
    if reach:
        least = np.maximum(np.partition(scores, -reach, axis=1)[:, -reach], np.finfo(scores.dtype).min)
        row, item = np.divmod(np.flatnonzero(scores >= least[:, None]), scores.shape[1])
        item = item[np.lexsort((-scores[row, item], row))]
        place = places_in_sorted(row)
        lists[row[place < k], place[place < k]] = item[place < k]
    return lists
