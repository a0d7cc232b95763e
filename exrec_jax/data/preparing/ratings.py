"""The scale that the ratings were given on, and which of them are no ratings at all."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from exrec_jax.data.preparing import drops as reasons
from exrec_jax.data.preparing.reviews import TEST, Reviews
from exrec_jax.data.readers.errors import NeedsPrepareOption

log = logging.getLogger(__name__)

_TOPS = (5.0, 10.0, 20.0, 100.0)
_BY_CHANCE = 1e-4
# What a corpus without ratings records.
_NO_SCALE = (1.0, 5.0)


def settle_scale(reviews: Reviews) -> Sequence[float]:
    """Returns the scale that was given, or else infers it. Ratings off it become NaN, and their rows are set aside."""
    rating, rated = reviews.rating, np.isfinite(reviews.rating)
    if (scale := reviews.conventions.rating_scale) is None:
        ratings = rating[reviews.usable if reviews.usable.sum() > rated.sum() / 2 else rated]
        scale = infer_scale(ratings, reviews.stated_top) if rated.any() else _NO_SCALE
        if doubt := _doubt_of_marks(ratings, scale):
            raise NeedsPrepareOption(doubt, "--rating-scale")
    elif reviews.stated_top not in (None, scale[1]):
        log.warning("Warning: the ratings are out of %g, and are read as out of %g.", reviews.stated_top, scale[1])
    off = (rating < scale[0]) | (rating > scale[1])
    reviews.set_aside(off, reasons.OFF_SCALE, usual=_is_mark(rating[off], scale, rated.sum()))
    rating[off] = np.nan
    return scale


def settle_given_scale(reviews: Reviews, train: np.ndarray) -> Sequence[float]:
    """The scale of a source whose rows must all be kept: inferred from those of `train`, and widened to hold them."""
    if reviews.conventions.is_unrated:
        return _NO_SCALE
    if (scale := reviews.conventions.rating_scale) is None:
        ratings = reviews.rating[train]
        low, high = infer_scale(ratings, reviews.stated_top)
        scale = min(low, float(ratings.min())), max(high, float(ratings.max()))
        if doubt := _doubt_of_marks(ratings, scale):
            log.warning("Warning: %s The source is already split, so they stay ratings without --resplit.", doubt)
    return scale


def check_same_scale(reviews: Reviews, held: np.ndarray, scale: Sequence[float]) -> None:
    """Refuses a later export whose ratings lie above the scale, or stay below a lower top against all odds."""
    ratings, held = reviews.rating[np.isfinite(reviews.rating)], held[np.isfinite(held)]
    if not len(ratings) or not len(held):
        return
    low, high = infer_scale(ratings, reviews.stated_top)
    above = ratings > scale[1]
    if high > scale[1]:
        differs = above.mean() > 0.2 and not _is_mark(ratings[above], scale, len(ratings))
    else:
        differs = len(ratings) > 2 and (((held <= high).sum() + 1) / (len(held) + 1)) ** len(ratings) < _BY_CHANCE
    if high != scale[1] and (differs or reviews.stated_top):
        raise NeedsPrepareOption(
            f"The ratings of {reviews.file_names[0]} seem to be on a scale of {low:g} to {high:g}, and the run's are "
            f"on {scale[0]:g} to {scale[1]:g}. Put them on the run's, or prepare all the reviews anew and train. If "
            f"they are on it already, say so with --rating-scale {scale[0]:g} {scale[1]:g}.",
            "--rating-scale",
        )


def _is_mark(off: np.ndarray, scale: Sequence[float], rated: int) -> bool:
    """One value far from all the others is how an export writes "not rated", and no sign of a wrong scale."""
    marks = np.unique(off)
    return len(marks) == 1 and not 0 < marks[0] <= 5 * scale[1] and len(off) < rated


def _strays(ratings: np.ndarray) -> int:
    return max(int(len(ratings) >= 10), len(ratings) // 50)


def infer_scale(ratings: np.ndarray, stated_top: float | None = None) -> tuple[float, float]:
    """Returns the smallest usual scale that holds all but a few strays: one rating, or one in fifty."""
    strays, ordered = _strays(ratings), np.sort(ratings)
    lowest, highest = float(ordered[strays]), float(ordered[-1 - strays])
    high = stated_top or next((top for top in _TOPS if top >= highest), float(ordered[-1]))
    if highest <= 1 and lowest < 1 and not stated_top:
        high = 1.0
    if lowest < 0:
        return float(ordered[0]), highest
    zeros, between = int((ratings == 0).sum()), ratings[(ratings > 0) & (ratings < 1)]
    if zeros > strays or (zeros and (len(between) or high != 5)):
        return 0.0, high
    return float(between.min(initial=1.0)), high


def _doubt_of_marks(ratings: np.ndarray, scale: Sequence[float]) -> str | None:
    """Gives both readings where an end of the scale may be an export's mark for "not rated", such as 0, -1 or 99."""
    ratings = ratings[(ratings >= scale[0]) & (ratings <= scale[1])]
    for marked in (ratings <= 0, ratings > 10):
        marks, others = np.unique(ratings[marked]), ratings[~marked]
        if (
            len(marks) == 1
            and marked.sum() > _strays(ratings)
            and others.max(initial=0) > 1
            and (marks[0] <= 0 or marks[0] > 5 * others.max())
        ):
            low, high = infer_scale(others)
            high = scale[1] if marks[0] <= 0 else high
            return (
                f"{marked.sum():,} ratings are {marks[0]:g}. If that is a real rating, the scale is {scale[0]:g} to "
                f'{scale[1]:g}: give --rating-scale {scale[0]:g} {scale[1]:g}. If it means "not rated", the scale is '
                f"{low:g} to {high:g}: give --rating-scale {low:g} {high:g}."
            )
    return None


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
