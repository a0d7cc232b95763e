"""Answers that the item's reviews back: a quote, or a sentence that passed the check, or else nothing."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from exrec_jax.components.claims.choice import Brief, ClaimChooser, Reason
from exrec_jax.components.claims.drafts import check_drafts
from exrec_jax.components.claims.stance import COMPLAINT, PRAISE, level_of, stances_for
from exrec_jax.config.schema import GroundingConfig
from exrec_jax.data.batching.requests import Request
from exrec_jax.nn.pretrained.entailment import load_entailer
from exrec_jax.recommender.answers import Explanation
from exrec_jax.recommender.catalog import Catalog
from exrec_jax.recommender.generated import Generated
from exrec_jax.text.cleaning import tokenise

_KINDS: dict[tuple[int, ...], str] = {
    (PRAISE,): "praise",
    (COMPLAINT,): "a complaint",
    (PRAISE, COMPLAINT): "an opinion",
}
_NO_REVIEWS = {True: "This item has no review.", False: "No review of this item has a sentence that can be shown."}


class Grounded:
    """`drafter` is a network whose own sentences to try first."""

    def __init__(self, settings: GroundingConfig, catalog: Catalog, drafter: Generated | None) -> None:
        assert catalog.grounds is not None
        self._settings, self._grounds, self._scale = settings, catalog.grounds, catalog.rating_scale
        self._drafter, self._may_quote = drafter, settings.quote or not (drafter or settings.writer)
        self.users, self.items = catalog.users, catalog.items
        self._users, self._items = frozenset(self.users), frozenset(self.items)
        self.chooser = ClaimChooser(self._grounds.claims, self._grounds.embed_keywords)

    def predict_rating(self, user: str, items: Sequence[str]) -> np.ndarray:
        return self._grounds.ratings.predict_rating([user], items)

    def answer(self, requests: Sequence[Request], references: pa.ChunkedArray | None = None) -> list[Explanation]:
        return self._answer(requests, offers=False)

    def answer_offers(self, requests: Sequence[Request]) -> list[Explanation]:
        """The reason for a recommendation is praise, whatever rating is predicted."""
        return self._answer(requests, offers=True)

    def warm_up(self) -> None:
        if self._drafter:
            self._drafter.warm_up()
        self.answer([Request("?", item, None, ("price",)) for item in list(self._grounds.claims.rows_of_item)[:1]])

    def _answer(self, requests: Sequence[Request], offers: bool) -> list[Explanation]:
        users, items = [request.user for request in requests], [request.item for request in requests]
        predictions = self._grounds.ratings.predict_rating(users, items).tolist()
        briefs = [self._brief(*pair, offers) for pair in zip(requests, predictions, strict=True)]
        drafted = self._checked_drafts(requests, briefs, predictions)
        reasons = (draft or self.chooser.choose(b, self._may_quote) for b, draft in zip(briefs, drafted, strict=True))
        return list(map(self._explanation, requests, briefs, reasons, predictions))

    def _brief(self, request: Request, predicted: float, offer: bool) -> Brief:
        level = float(level_of(predicted if request.rating is None else request.rating, self._scale))
        # Whoever asks about one thing should hear what reviewers think of it, whatever they would think of the whole.
        open_minded = request.rating is None and request.keywords
        stances = (PRAISE,) if offer else (PRAISE, COMPLAINT) if open_minded else stances_for(level)
        return Brief(request.user, request.item, stances, 0.5 if open_minded else level, request.keywords)

    def _checked_drafts(
        self, requests: Sequence[Request], briefs: list[Brief], predictions: list[float]
    ) -> Sequence[Reason | None]:
        if self._drafter is None:
            return [None] * len(requests)
        rated = [
            dataclasses.replace(request, rating=predicted) if request.rating is None else request
            for request, predicted in zip(requests, predictions, strict=True)
        ]
        drafts = [answer.text for answer in self._drafter.answer(rated)]
        entail = load_entailer(self._settings.checker, "grounding.checker")
        return check_drafts(drafts, briefs, self.chooser, entail)

    def _explanation(self, request: Request, brief: Brief, reason: Reason | None, predicted: float) -> Explanation:
        new_user, new_item = request.user not in self._users, request.item not in self._items
        rating = predicted if request.rating is None else request.rating
        silence = Explanation(
            text="",
            evidence=[],
            quote=False,
            rating=rating,
            predicted_rating=predicted,
            caveat=self.chooser.caveat(request.user, request.item, reason.sentence if reason else ""),
            new_user=new_user,
            new_item=new_item,
            cold_start=new_user or new_item,
        )
        if reason is None:
            reviewed = request.item in self._grounds.claims.rows_of_item
            note = _lack(brief) if reviewed else _NO_REVIEWS[new_item]
            return dataclasses.replace(silence, declined="no_support" if reviewed else "no_reviews", notes=[note])
        against_rating = reason.stance not in stances_for(float(level_of(rating, self._scale)))
        return dataclasses.replace(
            silence,
            text=" ".join(tokenise(reason.sentence)).rstrip(" .!。！"),
            display=reason.sentence,
            quote=reason.quote,
            evidence=reason.evidence,
            aspect=reason.aspect or None,
            backers=reason.backers,
            disputers=reason.disputers,
            notes=[f"This sentence is {_KINDS[reason.stance,]}, unlike the predicted rating."] * against_rating,
        )


def _lack(brief: Brief) -> str:
    about = f" about {' '.join(brief.keywords)!r}" if brief.keywords else ""
    return f"No other reviewer's sentence that can be shown is {_KINDS[brief.stances]}{about}."
