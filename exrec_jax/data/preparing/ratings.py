"""The scale that the ratings were given on, and which of them are no ratings at all."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from exrec_jax.data.preparing import drops as reasons
from exrec_jax.data.preparing.reviews import TEST, Reviews

log = logging.getLogger(__name__)

_TOPS = (5.0, 10.0, 20.0, 100.0)


def settle_scale(reviews: Reviews) -> Sequence[float]:
    """Returns the scale that was given, or else infers it. Ratings off it become NaN, and their rows are set aside."""
    rating, rated = reviews.rating, np.isfinite(reviews.rating)
    if (scale := reviews.conventions.rating_scale) is None:
        ratings = rating[reviews.usable if reviews.usable.sum() > rated.sum() / 2 else rated]
        scale = infer_scale(ratings, reviews.stated_top) if len(ratings) else (1.0, 5.0)
        _warn_of_unrated(ratings, scale)
    elif reviews.stated_top not in (None, scale[1]):
        log.warning("Warning: the ratings are out of %g, and are read as out of %g.", reviews.stated_top, scale[1])
    off = (rating < scale[0]) | (rating > scale[1])
    # One value far from all the others is how the export writes "not rated", and no sign of a wrong scale.
    marks = np.unique(rating[off])
    is_mark = len(marks) == 1 and not 0 < marks[0] <= 5 * scale[1] and off.sum() < rated.sum()
    reviews.set_aside(off, reasons.OFF_SCALE, usual=is_mark)
    rating[off] = np.nan
    return scale


def settle_given_scale(reviews: Reviews, train: np.ndarray) -> Sequence[float]:
    """The scale of a source whose rows must all be kept: inferred from those of `train`, and widened to hold them."""
    if (scale := reviews.conventions.rating_scale) is None:
        ratings = reviews.rating[train]
        low, high = infer_scale(ratings, reviews.stated_top)
        scale = min(low, float(ratings.min())), max(high, float(ratings.max()))
        _warn_of_unrated(ratings, scale, "--resplit ")
    return scale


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


def _warn_of_unrated(ratings: np.ndarray, scale: Sequence[float], cure: str = "") -> None:
    """Warns where an end of the scale may be an export's mark for "not rated", such as 0, -1 or 99.

    `cure` is any flag that must go with --rating-scale.
    """
    ratings = ratings[(ratings >= scale[0]) & (ratings <= scale[1])]
    for marked in (ratings <= 0, ratings > 10):
        marks, others = np.unique(ratings[marked]), ratings[~marked]
        if len(marks) == 1 and others.max(initial=0) > 1 and (marks[0] <= 0 or marks[0] > 5 * others.max()):
            low, high = infer_scale(others)
            high = scale[1] if marks[0] <= 0 else high
            log.warning(
                f"Warning: {marked.sum():,} ratings are {marks[0]:g}, and are read as real ratings on a scale of "
                f'{scale[0]:g} to {scale[1]:g}. If {marks[0]:g} means "not rated", the scale is {low:g} to {high:g}: '
                f"add {cure}--rating-scale {low:g} {high:g}."
            )


def with_thumbs_settled(reviews: Reviews, thumb: np.ndarray) -> Reviews:
    """Yes and no are the two ends of the scale, unless they are strays among stars."""
    counted = reviews.split != TEST
    stars = np.isfinite(reviews.rating) & ~np.isin(reviews.rating, (0, 1))
    if (stars & counted).sum() >= (thumb & counted).sum():
        reviews.rating[thumb] = np.nan
        reviews.set_aside(thumb & counted, reasons.NO_RATING)
        return reviews
    if (scale := reviews.conventions.rating_scale) is not None:
        reviews.rating[thumb] = np.where(reviews.rating[thumb], scale[1], scale[0])
        return reviews
    return dataclasses.replace(reviews, conventions=dataclasses.replace(reviews.conventions, rating_scale=(0, 1)))
