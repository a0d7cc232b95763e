"""Answers that the item's reviews back: a quote, or a sentence that passed the check, or else nothing."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from exrec_jax.components.claims.choice import ClaimChooser, ClaimQuery, Reason
from exrec_jax.components.claims.drafts import check_drafts
from exrec_jax.components.claims.index import ReviewIndex
from exrec_jax.components.claims.stance import COMPLAINT, PRAISE, level_of, stances_for
from exrec_jax.components.ids import IdMaps
from exrec_jax.components.ratings import RatingModel
from exrec_jax.data.batching.requests import Request
from exrec_jax.nn.pretrained.encoders import load_entailer
from exrec_jax.recommender.answers import Explanation
from exrec_jax.recommender.generated import Generated
from exrec_jax.recommender.recommender import Recommender
from exrec_jax.text.cleaning import tokenise

_KINDS: dict[tuple[int, ...], str] = {
    (PRAISE,): "praise",
    (COMPLAINT,): "a complaint",
    (PRAISE, COMPLAINT): "an opinion",
}
_NO_REVIEWS = {True: "This item has no review.", False: "No review of this item has a sentence that can be shown."}


class Grounded:
    """`drafter` is a network whose own sentences to try first."""

    def __init__(self, recommender: Recommender, drafter: Generated | None) -> None:
        settings, index = recommender.config.grounding, recommender[ReviewIndex]
        assert settings is not None
        self._ids, self._ratings, self._claims = recommender[IdMaps], recommender[RatingModel], index.claims
        self._settings, self._scale = settings, self._ids.rating_scale
        self._drafter, self._may_quote = drafter, settings.quote or not (drafter or settings.writer)
        self.users, self.items = self._ids.users, self._ids.items
        self.chooser = ClaimChooser(index.claims, index.embed_keywords)

    def predict_rating(self, user: str, items: Sequence[str]) -> np.ndarray:
        return self._ratings.predict_rating([user], items)

    def praised_for(self, keywords: tuple[str, ...]) -> frozenset[str]:
        return self.chooser.praised_for(keywords)

    def answer(self, requests: Sequence[Request], references: pa.ChunkedArray | None = None) -> list[Explanation]:
        return self._answer(requests, in_list=False)

    def answer_in_list(self, requests: Sequence[Request]) -> list[Explanation]:
        """The reason for a recommendation is praise, whatever rating is predicted."""
        return self._answer(requests, in_list=True)

    def warm_up(self) -> None:
        if self._drafter:
            self._drafter.warm_up()
        self.answer([Request("?", item, None, ("price",)) for item in list(self._claims.rows_of_item)[:1]])

    def _answer(self, requests: Sequence[Request], in_list: bool) -> list[Explanation]:
        users, items = [request.user for request in requests], [request.item for request in requests]
        predictions = self._ratings.predict_rating(users, items).tolist()
        queries = [self._query(*pair, in_list) for pair in zip(requests, predictions, strict=True)]
        drafted = self._checked_drafts(requests, queries, predictions)
        reasons = (draft or self.chooser.choose(b, self._may_quote) for b, draft in zip(queries, drafted, strict=True))
        return list(map(self._explanation, requests, queries, reasons, predictions))

    def _query(self, request: Request, predicted: float, in_list: bool) -> ClaimQuery:
        level = float(level_of(predicted if request.rating is None else request.rating, self._scale))
        # Whoever asks about one thing should hear what reviewers think of it, whatever they would think of the whole.
        open_minded = request.rating is None and request.keywords
        stances = (PRAISE,) if in_list else (PRAISE, COMPLAINT) if open_minded else stances_for(level)
        return ClaimQuery(request.user, request.item, stances, 0.5 if open_minded else level, request.keywords)

    def _checked_drafts(
        self, requests: Sequence[Request], queries: list[ClaimQuery], predictions: list[float]
    ) -> Sequence[Reason | None]:
        if self._drafter is None:
            return [None] * len(requests)
        rated = [
            dataclasses.replace(request, rating=predicted) if request.rating is None else request
            for request, predicted in zip(requests, predictions, strict=True)
        ]
        drafts = self._drafter.write(rated)
        entail = load_entailer(self._settings.checker, "grounding.checker")
        return check_drafts(drafts, queries, self.chooser, entail)

    def _explanation(self, request: Request, query: ClaimQuery, reason: Reason | None, predicted: float) -> Explanation:
        new_user, new_item = not self._ids.knows("user", request.user), not self._ids.knows("item", request.item)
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
            reviewed = request.item in self._claims.rows_of_item
            note = _lack(query) if reviewed else _NO_REVIEWS[new_item]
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


def _lack(query: ClaimQuery) -> str:
    about = f" about {' '.join(query.keywords)!r}" if query.keywords else ""
    return f"No other reviewer's sentence that can be shown is {_KINDS[query.stances]}{about}."
