"""Measures of a latent space: uniformity and alignment (Wang and Isola, 2020), and mutual information."""

from collections.abc import Sequence

import numpy as np
from scipy import spatial, special, stats


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def uniformity(vectors: np.ndarray) -> float:
    """log mean exp(-2 d^2) over all pairs at unit length: 0 if they coincide, and towards -4 as they spread out."""
    return float(np.log(np.exp(-2 * spatial.distance.pdist(unit(vectors), "sqeuclidean")).mean()))


def pair_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance within each positive pair, at unit length. Alignment is the mean of their squares."""
    return np.linalg.norm(unit(first) - unit(second), axis=1)


def on_circle(vectors: np.ndarray) -> np.ndarray:
    """Projects unit vectors on their two principal components, and the result on the unit circle."""
    centred = unit(vectors) - unit(vectors).mean(0)
    plane = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    return unit(np.pad(plane, ((0, 0), (0, 2 - plane.shape[1]))))


def mutual_information(values: np.ndarray, bins: int) -> np.ndarray:
    """Returns nats between every two columns (CVAE paper, Eq. 18), each cut into equally full bins.

    The diagonal is each column's entropy. Miller and Madow's correction removes what chance alone would show.
    """
    rows, columns = values.shape
    binned = ((stats.rankdata(values, "min", axis=0) - 1) * bins // rows).astype(int)
    marks = np.eye(bins, dtype=np.float32)[binned].reshape(rows, -1)
    joint = (marks.T @ marks).astype(np.float64).reshape(columns, bins, columns, bins) / rows
    entropy = special.entr(joint).sum((1, 3)) + (np.count_nonzero(joint, axis=(1, 3)) - 1) / (2 * rows)
    return (entropy.diagonal()[:, None] + entropy.diagonal() - entropy).clip(0)


def group_dependence(groups: Sequence[np.ndarray]) -> np.ndarray:
    """Returns, for every two groups, how much of a dimension's entropy its best match in the other group explains.

    That is the mean over the dimensions of both groups, so the diagonal is 1 and independent groups get about 0.
    """
    values = np.concatenate(groups, axis=1)
    information = mutual_information(values, bins=int(np.clip(len(values) ** 0.5 / 5, 2, 10)))
    share = information / information.diagonal()[:, None].clip(1e-12)
    np.fill_diagonal(share, 1)
    parts = np.split(np.arange(values.shape[1]), np.cumsum([group.shape[1] for group in groups[:-1]], dtype=int))
    matches = np.array([[share[np.ix_(first, second)].max(1).mean() for second in parts] for first in parts])
    return ((matches + matches.T) / 2).clip(0, 1)
