"""The public face of a run: it checks a request, has it answered, and adds titles and notes."""

import dataclasses
import logging
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from exrec_jax.components.claims.index import ReviewIndex
from exrec_jax.components.ids import IdMaps
from exrec_jax.components.ranking.ranker import Ranked, Ranker
from exrec_jax.config import loading
from exrec_jax.data.batching.requests import (
    ListRequest,
    Request,
    as_request,
    check_page,
    identifier,
    language_code,
    make_list_request,
    make_request,
)
from exrec_jax.models.interface import MayChange
from exrec_jax.nn import sharding
from exrec_jax.recommender.answers import Explanation, Highlights, Liked, Mentions, Recommendation
from exrec_jax.recommender.generated import IGNORED, Generated
from exrec_jax.recommender.grounded import Grounded
from exrec_jax.recommender.highlights import highlights_of, mentions_of
from exrec_jax.recommender.recommender import Recommender
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system.errors import InputError

# A note is repeated on every item of a list, so it must stay short.
_MOST_NAMED, _LONGEST_NAME = 5, 100
_log = logging.getLogger(__name__)


class Candidate(NamedTuple):
    """An item of a list, not yet explained."""

    request: Request
    ranked: Ranked
    notes: list[str]


def make_answerer(recommender: Recommender, bulk: bool) -> Generated | Grounded:
    """With `bulk`, a network answers a whole split on all devices. Otherwise it answers requests on one."""
    generated = None
    if recommender.config.generates and (generation := recommender.generation):
        trained = generation.trained if bulk else generation.on(sharding.make_mesh(jax.local_devices()[:1]))
        generated = Generated(trained, bulk)
    return generated if generated and not recommender.config.grounding else Grounded(recommender, generated)


class Explainer:
    """Made by `exrec_jax.load`. It may be shared between threads.

    `recommender`, `answerer`, `rank`, `explain_candidates` and `warm_up` are for the server, and are not public.
    """

    def __init__(self, recommender: Recommender) -> None:
        self.recommender, self.answerer = recommender, make_answerer(recommender, bulk=False)
        self._config, self._ids = recommender.config, recommender[IdMaps]
        self._turn = threading.Lock()
        self._warned: set[str] = set()

    @property
    def users(self) -> list[str]:
        """The user IDs that the model learned from."""
        return list(self.answerer.users)

    @property
    def items(self) -> list[str]:
        """The item IDs that the model learned from."""
        return list(self.answerer.items)

    def explain(
        self,
        user: str | None = None,
        item: str | None = None,
        rating: float | None = None,
        keywords: Sequence[str] | None = None,
        language: str | None = None,
    ) -> Explanation:
        """Explains an item to a user or, with none, to anyone.

        `rating` asks for a sentence that fits it, `keywords` for one about them, and `language` for one in it.
        """
        return self.explain_batch([make_request(user, item, rating, keywords, language)])[0]

    def explain_batch(self, requests: Iterable[Any]) -> list[Explanation]:
        """Answers, in order, dicts with the arguments of `explain`, or tuples of them."""
        asked, checked = list(requests), []
        for number, request in enumerate(asked, 1):
            try:
                checked.append(self._checked(as_request(request)))
            except InputError as error:
                raise InputError(f"Request {number}: {error}" if len(asked) > 1 else str(error)) from error
        with self._turn:
            answers = self.answerer.answer([request for request, _ in checked]) if checked else []
        return [self._finished(answer, *asked) for answer, asked in zip(answers, checked, strict=True)]

    def recommend(
        self,
        user: str,
        k: int = 5,
        *,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        liked: Iterable[str] | None = None,
        include_reviewed: bool = False,
        keywords: Sequence[str] | None = None,
        order: Literal["relevance", "rating"] = "relevance",
        language: str | None = None,
    ) -> list[Recommendation]:
        """Returns the `k` items that the user is likeliest to take up and like, the best first, each explained.

        Only `candidates` are ranked, if given, and never `exclude` or, without `include_reviewed`, what the user has
        reviewed. `liked` stands in for a visitor's history. `keywords` keeps the items that reviewers praise for
        them. With `order="rating"`, the highest predicted rating comes first.
        """
        asked = make_list_request(user, k, candidates, exclude, liked, include_reviewed, keywords, order, language)
        return self.explain_candidates(self.rank(asked)[0])

    def highlights(self, item: str, language: str | None = None) -> Highlights:
        """Returns what the item's reviewers praise and fault, with quotes in `language` or else in most reviews'."""
        known, notes = self._ids.known_form("item", identifier(item, "item"))
        index, chooser = self._index(), self.answerer.chooser
        assert chooser is not None
        found = highlights_of(index, chooser.credible, known, language_code(language))
        return dataclasses.replace(found, title=self._ids.titles.get(known), notes=notes + found.notes)

    def mentions(
        self,
        item: str,
        topic: str | None = None,
        *,
        stance: Literal["praise", "complaint"] | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> Mentions:
        """Returns the opinions behind the counts, one for each reviewer and topic, the latest first."""
        check_page(topic, stance, offset, limit)
        known = self._ids.known_form("item", identifier(item, "item"))[0]
        return mentions_of(self._index(), known, topic, stance, offset, limit)

    def _index(self) -> ReviewIndex:
        if not self._config.grounding:
            raise InputError("This run has no index of what reviewers say. Train small_grounded for that.")
        return self.recommender[ReviewIndex]

    def rank(self, asked: ListRequest) -> tuple[list[Candidate], list[str]]:
        """Returns a list's items, and notes on what was passed over. It changes nothing, so it takes no turn."""
        ranker, (user, notes) = self.recommender[Ranker], self._ids.known_form("user", asked.user)
        filters: dict[str, Any] = {"candidates": asked.candidates, "exclude": asked.exclude, "liked": asked.liked}
        notes += [
            _unknown_note(name, unknown) for name, ids in filters.items() if (unknown := ranker.unknown(ids or ()))
        ]
        allowed = ranker.eligible(user, include_reviewed=asked.include_reviewed, **filters)
        if asked.keywords:
            praised = self.answerer.praised_for(asked.keywords)
            allowed &= np.array([item in praised for item in ranker.items])
            if not allowed.any():
                notes.append(
                    f"No item that may be offered is praised for {' '.join(asked.keywords)[:_LONGEST_NAME]!r}."
                )
        places: dict[str, int] = {}
        if asked.order == "rating" and allowed.any():
            best = self._best_rated(user, np.flatnonzero(allowed), asked.k)
            allowed, places = np.isin(np.arange(len(allowed)), best), {ranker.items[n]: at for at, n in enumerate(best)}
        chosen = ranker.recommend(user, asked.k, liked=asked.liked, include_reviewed=True, allowed=allowed)
        chosen.sort(key=lambda ranked: places.get(ranked.item, 0))
        requests = (Request(user, ranked.item, None, asked.keywords, asked.language) for ranked in chosen)
        return [Candidate(request, ranked, notes) for request, ranked in zip(requests, chosen, strict=True)], notes

    def explain_candidates(self, candidates: Sequence[Candidate]) -> list[Recommendation]:
        """The candidates may be a part of a list, or those of several."""
        with self._turn:
            answers = self.answerer.answer_in_list([each.request for each in candidates]) if candidates else []
        return [
            Recommendation(
                **vars(self._finished(answer, request, notes)),
                item=ranked.item,
                score=ranked.score,
                because=[Liked(item, self._ids.titles.get(item)) for item in ranked.because],
                popular=ranked.popular,
            )
            for (request, ranked, notes), answer in zip(candidates, answers, strict=True)
        ]

    def warm_up(self) -> None:
        """Compiles and loads all that a request could need."""
        self.answerer.warm_up()
        self.recommend("?", 1)

    def _best_rated(self, user: str, numbers: np.ndarray, k: int) -> np.ndarray:
        if not self._config.predicts_rating:
            raise InputError("This model predicts no ratings, so it cannot order by them. Leave order at 'relevance'.")
        items = self.recommender[Ranker].items
        ratings = self.answerer.predict_rating(user, [items[number] for number in numbers])
        return numbers[np.argsort(-ratings, kind="stable")[:k]]

    def _checked(self, request: Request) -> tuple[Request, list[str]]:
        low, high = self._ids.rating_scale
        if request.rating is not None and self._config.follows_rating and not low <= request.rating <= high:
            raise InputError(f"The rating {request.rating:g} is off the scale; give one from {low:g} to {high:g}.")
        user, of_user = self._ids.known_form("user", request.user)
        item, of_item = self._ids.known_form("item", request.item)
        return dataclasses.replace(request, user=user, item=item), of_user + of_item

    def _finished(self, answer: Explanation, request: Request, notes: list[str]) -> Explanation:
        for note in answer.notes:
            if note in IGNORED and note not in self._warned:
                self._warned.add(note)
                _log.warning(note)
        return dataclasses.replace(answer, title=self._ids.titles.get(request.item), notes=notes + answer.notes)


def _unknown_note(field: str, items: list[str]) -> str:
    more = f" and {len(items) - _MOST_NAMED:,} more" if len(items) > _MOST_NAMED else ""
    named = ", ".join(item[:_LONGEST_NAME] for item in items[:_MOST_NAMED])
    return f"Passed over in {field}, having no review: {named}{more}."


def load(run: str | os.PathLike[str], settings: Mapping[str, Any] | None = None) -> Explainer:
    """Opens a run folder, wherever it was trained. `settings` changes keys, as in {"decode.sampler": "beam"}."""
    folder = RunFolder(run)
    config = loading.changed_for(MayChange.ON_LOAD, folder.config(), settings or {})
    if config.oracle:
        raise InputError(
            f"{folder.path} was trained with persona.query='oracle', which reads the sentence that it is to write, "
            "so it cannot answer requests. Train with persona.query='history'."
        )
    sharding.start_jax()
    return Explainer(Recommender.load(config, folder))
