"""Chooses the items for a list of recommendations."""

from typing import NamedTuple

import numpy as np

from exrec_jax.components.ranking.ranker import Ranked, Ranker
from exrec_jax.config.schema import Config
from exrec_jax.data.batching.requests import ListRequest, Request
from exrec_jax.recommender.generated import Generated
from exrec_jax.recommender.grounded import Grounded
from exrec_jax.system.errors import InputError

# A note is repeated on every item of a list, so it must stay short.
_MOST_NAMED, _LONGEST_NAME = 5, 100


class Offer(NamedTuple):
    """An item of a list, not yet explained."""

    request: Request
    ranked: Ranked
    notes: list[str]


def choose_offers(
    asked: ListRequest, config: Config, ranker: Ranker, answerer: Generated | Grounded
) -> tuple[list[Ranked], list[str]]:
    """Returns the items, the best first, and notes on what was passed over."""
    filters = {"candidates": asked.candidates, "exclude": asked.exclude, "liked": asked.liked}
    notes = [_unknown_note(field, unknown) for field, ids in filters.items() if (unknown := ranker.unknown(ids or ()))]
    allowed = ranker.eligible(asked.user, include_reviewed=asked.include_reviewed, **filters)  # type: ignore[arg-type]
    if asked.keywords:
        if not isinstance(answerer, Grounded):
            raise InputError("This run has no index of what reviewers praise. For keywords, train small_grounded.")
        praised = answerer.chooser.praised_for(asked.keywords)
        allowed &= np.array([item in praised for item in ranker.items])
        if not allowed.any():
            notes.append(f"No item that may be offered is praised for {' '.join(asked.keywords)[:_LONGEST_NAME]!r}.")
    places: dict[str, int] = {}
    if asked.order == "rating" and allowed.any():
        if not (config.grounding or config.model.predicts_rating):
            raise InputError("This model predicts no ratings, so it cannot order by them. Leave order at 'relevance'.")
        numbers = np.flatnonzero(allowed)
        ratings = answerer.predict_rating(asked.user, [ranker.items[number] for number in numbers])
        best = numbers[np.argsort(-ratings, kind="stable")[: asked.k]]
        allowed, places = np.isin(np.arange(len(allowed)), best), {ranker.items[n]: at for at, n in enumerate(best)}
    offers = ranker.recommend(asked.user, asked.k, liked=asked.liked, include_reviewed=True, allowed=allowed)
    return sorted(offers, key=lambda offer: places.get(offer.item, 0)), notes


def _unknown_note(field: str, items: list[str]) -> str:
    more = f" and {len(items) - _MOST_NAMED:,} more" if len(items) > _MOST_NAMED else ""
    named = ", ".join(item[:_LONGEST_NAME] for item in items[:_MOST_NAMED])
    return f"Passed over in {field}, having no review: {named}{more}."
