"""Praise and complaint: which of the two a rating asks for, and how a shop's ratings correct the reader."""

from typing import Any

import numpy as np
from scipy import optimize, special, stats

from exrec_jax.components.claims.reading import YES

PRAISE, COMPLAINT = 1, -1
# On a scale from 0 to 1. From 1 to 5, these are 3.5 and 2.5 stars.
LIKED, DISLIKED = 0.625, 0.375
_FEWEST_OF_A_STANCE, _MOST_EXAMPLES, _PENALTY = 30, 20_000, 0.1
# In logits: the most that the ratings can move, so that they never overturn what the reader is sure of.
_MOST_SHIFT = 3.0
_PLAIN = 0.8


def level_of(ratings: np.ndarray | float, scale: tuple[float, float]) -> np.ndarray:
    """Puts ratings on a scale from 0 to 1. No rating lies in the middle, and a scale of one value at the top."""
    low, high = scale
    return np.nan_to_num((np.asarray(ratings) - low) / (high - low) if high > low else np.ones_like(ratings), nan=0.5)


def stances_for(level: float) -> tuple[int, ...]:
    """A high rating is explained by praise, a low one by a complaint, and a middling one by either."""
    return (PRAISE,) if level >= LIKED else (COMPLAINT,) if level <= DISLIKED else (PRAISE, COMPLAINT)


def is_plain(stance: Any, praise: Any, complaint: Any) -> Any:
    """Whether the reader is sure that a sentence takes this side and no other. It takes numbers or arrays."""
    return (stance == PRAISE) * praise * (1 - complaint) + (stance == COMPLAINT) * complaint * (1 - praise) >= _PLAIN


def _margin(praise: np.ndarray, complaint: np.ndarray) -> np.ndarray:
    """The log odds of praise against a complaint."""
    return np.log(np.maximum(praise, 1e-3) / np.maximum(complaint, 1e-3))


def fit_adaptation(vectors: np.ndarray, praise: np.ndarray, complaint: np.ndarray, ratings: np.ndarray) -> np.ndarray:
    """Returns the direction in which sentences are kinder, in this shop, than the reader takes them to be.

    A rating is only a noisy sign of one sentence's stance: contented reviewers complain too. So the model is that each
    stance has its usual rank of rating, and the direction is the one that makes the ratings likeliest. `vectors` are
    centred.
    """
    rows = np.flatnonzero(np.isfinite(ratings) & ((praise >= YES) != (complaint >= YES)))
    rows = rows[:: 1 + len(rows) // _MOST_EXAMPLES]
    margin, liked = _margin(praise[rows], complaint[rows]), stats.rankdata(ratings[rows]) / (len(rows) + 1)
    start = np.zeros(vectors.shape[1], np.float32)
    if min((margin > 0).sum(), (margin < 0).sum()) < _FEWEST_OF_A_STANCE:
        return start
    examples, if_praise, if_complaint = (
        vectors[rows].astype(np.float32),
        liked[margin > 0].mean(),
        liked[margin < 0].mean(),
    )

    def loss(direction: np.ndarray) -> tuple[float, np.ndarray]:
        kind = special.expit(margin + examples @ direction.astype(np.float32))
        errors = if_complaint + (if_praise - if_complaint) * kind - liked
        slopes = (errors * (if_praise - if_complaint) * kind * (1 - kind)).astype(np.float32)
        penalty = _PENALTY * liked.var()
        return (errors @ errors + penalty * direction @ direction) / 2, slopes @ examples + penalty * direction

    return optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 40}).x.astype(np.float32)


def stances_of(praise: float, complaint: float, shift: float = 0.0) -> tuple[int, ...]:
    """`shift` is the sentence's centred vector times the shop's adaptation. It can turn an opinion, and makes none."""
    if praise >= YES and complaint >= YES:
        return PRAISE, COMPLAINT
    if praise < YES and complaint < YES:
        return ()
    odds = max(praise, 1e-3) / max(complaint, 1e-3)
    return (PRAISE,) if odds * np.exp(min(max(shift, -_MOST_SHIFT), _MOST_SHIFT)) > 1 else (COMPLAINT,)
