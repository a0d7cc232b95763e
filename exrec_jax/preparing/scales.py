"""The rating scale that a set of ratings was given on."""

import numpy as np

_TOPS = (5.0, 10.0, 20.0, 100.0)


def infer_scale(ratings: np.ndarray, stated_top: float | None = None) -> tuple[float, float]:
    """Returns the smallest usual scale that holds all but a few strays: one rating, or one in fifty."""
    strays = max(int(len(ratings) >= 10), len(ratings) // 50)
    ordered = np.sort(ratings)
    lowest, highest = float(ordered[strays]), float(ordered[-1 - strays])
    high = stated_top or next((top for top in _TOPS if top >= highest), float(ordered[-1]))
    if highest <= 1 and lowest < 1 and not stated_top:
        high = 1.0
    if lowest < 0:
        return float(ordered[0]), highest
    # A zero is how many exports write "not rated", so it must be common to count, or have half stars above it.
    zeros, between = int((ratings == 0).sum()), ratings[(ratings > 0) & (ratings < 1)]
    if zeros > max(2 * strays, len(ratings) // 20) or (zeros and (len(between) or high != 5)):
        return 0.0, high
    return float(between.min(initial=1.0)), high


def covering_scale(ratings: np.ndarray, stated_top: float | None = None) -> tuple[float, float]:
    """Like `infer_scale`, but widened to hold every rating, for rows that must all be kept."""
    low, high = infer_scale(ratings, stated_top)
    return min(low, float(ratings.min())), max(high, float(ratings.max()))
