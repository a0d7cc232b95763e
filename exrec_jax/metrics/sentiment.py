"""TextBlob's view of a sentence, and whether it agrees with a rating."""

import functools
from collections.abc import Sequence

import numpy as np

from exrec_jax.metrics.unavailable import Unavailable

POSITIVE_FROM = 3.5
NEGATIVE_UP_TO = 2.5


@functools.lru_cache(maxsize=2**16)
def _sentiment(text: str) -> tuple[float, float]:
    # This is what `TextBlob(text).sentiment` calls, after defining a new class for every sentence.
    from textblob.en import sentiment

    polarity, subjectivity = sentiment(text)
    return polarity, subjectivity


def polarity(text: str) -> float:
    """From -1 to 1, and 0 for a neutral text."""
    return _sentiment(text)[0]


def subjectivity(text: str) -> float:
    """From 0 to 1."""
    return _sentiment(text)[1]


def on_five_point_scale(rating: float, rating_range: tuple[float, float]) -> float:
    """Leaves ratings out of five stars as they are, and maps any other range linearly onto 1 to 5."""
    low, high = rating_range
    if low >= 0 and 4 < high <= 5:
        return rating
    return 1 + 4 * (rating - low) / (high - low) if high > low else 3.0


def wanted_sign(rating: float, rating_range: tuple[float, float]) -> int:
    """The sign of polarity that agrees with `rating`, or 0 where `coherence` asks for neither."""
    stars = on_five_point_scale(rating, rating_range)
    return 1 if stars >= POSITIVE_FROM else -1 if stars <= NEGATIVE_UP_TO else 0


def coherence(outputs: Sequence[str], predicted: Sequence[float], rating_range: tuple[float, float]) -> float:
    signs = [wanted_sign(rating, rating_range) for rating in predicted]
    for sign, group in ((1, f"{POSITIVE_FROM} or more"), (-1, f"{NEGATIVE_UP_TO} or less")):
        if sign not in signs:
            raise Unavailable(f"no row is rated {group} out of 5 by the model; it needs both high and low predictions")
    shares = [
        np.mean([polarity(text) * side > 0 for text, sign in zip(outputs, signs, strict=True) if sign == side])
        for side in (1, -1)
    ]
    return float(np.mean(shares))
