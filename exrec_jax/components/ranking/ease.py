"""EASE's weights between items (Steck, 2019): B = I - P / diag(P), where P = (Z Zᵀ + penalty I)⁻¹.

Z has a row for each item, which marks the users who took it up.
"""

import dataclasses

import numpy as np
from scipy import linalg, sparse

from exrec_jax.components.ranking.matrices import largest_eigenpairs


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
        values, vectors = largest_eigenpairs(lambda x: scaled @ (scaled.T @ x) - diagonal[:, None] * x, len(root))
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
