"""Scores lists of recommended items against the items that each user went on to like."""

import numpy as np
from scipy import sparse

LENGTH = 10
NO_ITEM = -1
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
