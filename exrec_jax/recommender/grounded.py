"""Answers that the item's reviews back: a quote, or a sentence that passed the check, or else nothing."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from exrec_jax.components.claims.choice import ClaimChooser, ClaimQuery, Reason, Silence
from exrec_jax.components.claims.drafts import DraftChecker, Judge
from exrec_jax.components.claims.index import ReviewIndex, reader_for
from exrec_jax.components.claims.indexing import Lens
from exrec_jax.components.claims.stance import COMPLAINT, PRAISE, level_of, stances_for
from exrec_jax.components.ids import IdMaps
from exrec_jax.components.ratings import RatingModel
from exrec_jax.data.batching.requests import Request
from exrec_jax.nn.pretrained.encoders import load_entailer
from exrec_jax.recommender.answers import Explanation
from exrec_jax.recommender.generated import Generated
from exrec_jax.recommender.highlights import sources_of
from exrec_jax.recommender.recommender import Recommender
from exrec_jax.text.cleaning import tokenise

_KINDS: dict[tuple[int, ...], str] = {
    (PRAISE,): "praise",
    (COMPLAINT,): "a complaint",
    (PRAISE, COMPLAINT): "an opinion",
}
_VERBS: dict[tuple[int, ...], tuple[str, str]] = {
    (PRAISE,): ("praises", "praise"),
    (COMPLAINT,): ("complains of", "complain of"),
    (PRAISE, COMPLAINT): ("judges", "judge"),
}
_USED_UP = "Its only reasons are worded like those of earlier items in this list."


class Grounded:
    """`drafter` is a network whose own sentences to try first."""

    def __init__(self, recommender: Recommender, drafter: Generated | None) -> None:
        settings, index = recommender.config.grounding, recommender[ReviewIndex]
        assert settings is not None
        self._ids, self._ratings, self._claims = recommender[IdMaps], recommender[RatingModel], index.claims
        self._settings, self._scale = settings, self._ids.rating_scale
        self._may_quote = settings.quote or not (drafter or settings.writer)
        reader, shop = reader_for(settings), index.shop
        self._drafter, self._planned = drafter, recommender.config.planned
        # A draft's topics cannot be found in an index that another reader made.
        self._judge = Judge(reader, Lens(shop.topics, shop.topics.of_name, shop.adaptation)) if shop else None
        self.users, self.items = self._ids.users, self._ids.items
        self.chooser = ClaimChooser(index.claims, shop, self._scale, reader.embed)

    def predict_rating(self, user: str, items: Sequence[str]) -> np.ndarray:
        return self._ratings.predict_rating([user], items)

    def praised_for(self, keywords: tuple[str, ...], least_backers: int) -> Mapping[str, float]:
        return self.chooser.praised_for(keywords, least_backers)

    def answer(self, requests: Sequence[Request], references: pa.ChunkedArray | None = None) -> list[Explanation]:
        return [self._explanation(*each) for each in self._prepared(requests, in_list=False)]

    def answer_in_list(self, requests: Sequence[Request], said: set[str], least_backers: int) -> Iterator[Explanation]:
        """The reason is praise, whatever rating is predicted, and is not among those `said`, to which it is added."""
        for request, query, draft, predicted in self._prepared(requests, in_list=True):
            fits = draft and draft.sentence not in said and draft.backers >= least_backers
            query = query._replace(avoid=frozenset(said), least_backers=least_backers)
            answer = self._explanation(request, query, draft if fits else None, predicted)
            said.update(filter(None, (answer.display, answer.caveat)))
            yield answer

    def warm_up(self) -> None:
        if self._drafter:
            self._drafter.warm_up()
        items = self._claims.opinions["item"][:1].to_pylist()
        self.answer([Request("?", item, None, keywords) for item in items for keywords in ((), ("price",))])

    def _prepared(
        self, requests: Sequence[Request], in_list: bool
    ) -> Iterator[tuple[Request, ClaimQuery, Reason | None, float]]:
        """Each request with its query, its draft if one passed the check, and its predicted rating."""
        users, items = [each.user for each in requests], [self._ids.product_of(each.item) for each in requests]
        predictions = self._ratings.predict_rating(users, items).tolist()
        queries = [self._query(*pair, in_list) for pair in zip(requests, predictions, strict=True)]
        return zip(requests, queries, self._checked_drafts(requests, queries, predictions), predictions, strict=True)

    def _query(self, request: Request, predicted: float, in_list: bool) -> ClaimQuery:
        level = float(level_of(predicted if request.rating is None else request.rating, self._scale))
        # Whoever asks about one thing should hear what reviewers think of it, whatever they would think of the whole.
        open_minded = request.rating is None and request.keywords
        stances = (PRAISE,) if in_list else (PRAISE, COMPLAINT) if open_minded else stances_for(level)
        product = self._ids.product_of(request.item)
        return ClaimQuery(
            request.user, product, stances, 0.5 if open_minded else level, request.keywords, request.language
        )

    def _checked_drafts(
        self, requests: Sequence[Request], queries: list[ClaimQuery], predictions: list[float]
    ) -> Sequence[Reason | None]:
        if self._drafter is None or self._judge is None:
            return [None] * len(requests)
        rated = [
            dataclasses.replace(request, rating=predicted) if request.rating is None else request
            for request, predicted in zip(requests, predictions, strict=True)
        ]
        entail = load_entailer(self._settings.checker, "grounding.checker") if self._settings.check else None
        return DraftChecker(self._drafter.draft, self.chooser, self._judge, entail, self._planned)(rated, queries)

    def _explanation(self, request: Request, query: ClaimQuery, draft: Reason | None, predicted: float) -> Explanation:
        reason = draft or self.chooser.choose(query, self._may_quote)
        new_user, new_item = not self._ids.knows("user", request.user), not self._ids.knows("item", query.item)
        rating = predicted if request.rating is None else request.rating
        shown = reason.evidence[:1] if reason else ()
        caveat = self.chooser.caveat(query, shown)
        if query.avoid and not caveat.sentence:  # To repeat a complaint is better than to hide it.
            caveat = self.chooser.caveat(query._replace(avoid=frozenset()), shown)
        silence = Explanation(
            text="",
            evidence=[],
            quote=False,
            rating=rating if math.isfinite(rating) else None,
            predicted_rating=predicted if math.isfinite(predicted) else None,
            caveat=caveat.sentence,
            caveat_backers=caveat.backers,
            new_user=new_user,
            new_item=new_item,
            cold_start=new_user or new_item,
        )
        notes = [f"{caveat.unquoted} reviewers report a danger, which the caveat cannot quote."] * bool(caveat.unquoted)
        if reason is None:
            if not self.chooser.has_quotes(query.item):
                return dataclasses.replace(
                    silence, declined="no_reviews", notes=[self._unquoted(query, new_item), *notes]
                )
            used_up = query.avoid and self.chooser.choose(query._replace(avoid=frozenset()), self._may_quote)
            lack = _USED_UP if used_up else _lack(query, self.chooser.silence(query))
            return dataclasses.replace(silence, declined="no_support", notes=[lack, *notes])
        if reason.stance not in stances_for(float(level_of(rating, self._scale))):
            notes.append(f"This sentence is {_KINDS[reason.stance,]}, unlike the predicted rating.")
        evidence = list(map(self.chooser.text, reason.evidence))
        return dataclasses.replace(
            silence,
            text=" ".join(tokenise(reason.sentence)).rstrip(" .!。！"),
            display=reason.sentence,
            quote=reason.sentence in evidence,
            checked=self._settings.check or reason.sentence in evidence,
            evidence=evidence,
            sources=sources_of(self._claims.sentences, reason.evidence),
            aspect=reason.aspect or None,
            backers=reason.backers,
            disputers=reason.disputers,
            user_evidence=reason.user_evidence,
            notes=notes,
        )

    def _unquoted(self, query: ClaimQuery, new_item: bool) -> str:
        if new_item:
            return "This item has no review."
        silence = self.chooser.silence(query)
        return _lack(query, silence) if silence.hold else "No review of this item has a sentence that can be shown."


def _lack(query: ClaimQuery, silence: Silence) -> str:
    """Tells apart what was not found, what cannot be quoted, and what others contradict."""
    subject, (one, several) = repr(" ".join(query.keywords)) if query.keywords else "this item", _VERBS[query.stances]
    if not silence.hold:
        others = f" {silence.oppose} {'takes' if silence.oppose == 1 else 'take'} the other view." * bool(
            silence.oppose
        )
        return f"No reviewer was found to {several} {subject}.{others}"
    said = f"1 reviewer {one} {subject}" if silence.hold == 1 else f"{silence.hold} reviewers {several} {subject}"
    if silence.contradicted:
        return f"{said}, but most reviewers, or the latest ones, contradict the praise."
    language = f" in {query.language!r}" if query.language else ""
    return f"{said}, but no other reviewer's sentence can be quoted for it{language}."
