"""The public face of a run: it checks a request, has it answered, and adds titles and notes."""

import dataclasses
import functools
import itertools
import logging
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import jax

from exrec_jax.components.claims.index import ReviewIndex
from exrec_jax.components.ids import IdMaps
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
    make_similar_request,
)
from exrec_jax.models.interface import MayChange
from exrec_jax.nn import sharding
from exrec_jax.recommender.answers import Explanation, Highlights, Liked, Mentions, Recommendation
from exrec_jax.recommender.generated import IGNORED, Generated
from exrec_jax.recommender.grounded import Grounded
from exrec_jax.recommender.highlights import highlights_of, mentions_of
from exrec_jax.recommender.lists import Candidate, Lister
from exrec_jax.recommender.recommender import Recommender
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system.errors import InputError

_log = logging.getLogger(__name__)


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
        category: str | Iterable[str] | None = None,
        min_backers: int = 0,
    ) -> list[Recommendation]:
        """Returns the `k` items that the user is likeliest to take up and like, the best first, each explained.

        Only `candidates` and items of a `category` are ranked, if given, and never `exclude` or, without
        `include_reviewed`, what the user has reviewed or ordered. `liked` stands in for a visitor's history.
        `keywords` keeps the items that reviewers praise for them, the most clearly praised first, and `min_backers`
        those whose reason so many share. With `order="rating"`, the highest predicted rating comes first.
        """
        filters = candidates, exclude, liked, include_reviewed, keywords, order, language, category, min_backers
        return self.explain_candidates(self.rank(make_list_request(user, k, *filters))[0])

    def similar(
        self,
        item: str,
        k: int = 5,
        *,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        category: str | Iterable[str] | None = None,
        language: str | None = None,
    ) -> list[Recommendation]:
        """Returns up to `k` items like this one, each explained to anyone. The filters are those of `recommend`."""
        asked = make_similar_request(
            item, k, candidates=candidates, exclude=exclude, category=category, language=language
        )
        return self.explain_candidates(self.rank(asked)[0])

    def highlights(self, item: str, language: str | None = None) -> Highlights:
        """Returns what the item's reviewers praise and fault, with quotes in `language` or else in most reviews'."""
        known, notes = self._ids.known_form("item", identifier(item, "item"))
        found = highlights_of(self._index(), self._ids.product_of(known), language_code(language))
        return dataclasses.replace(found, item=known, title=self._ids.titles.get(known), notes=notes + found.notes)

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
        return mentions_of(self._index(), self._ids.product_of(known), topic, stance, offset, limit)

    def _index(self) -> ReviewIndex:
        if not self._config.grounding:
            raise InputError("This run has no index of what reviewers say. Train small_grounded for that.")
        return self.recommender[ReviewIndex]

    @functools.cached_property
    def _lister(self) -> Lister:
        return Lister(self.recommender, self.answerer)

    def rank(self, asked: ListRequest) -> tuple[list[Candidate], list[str]]:
        """Returns a list's items, and notes on what was passed over. It changes nothing, so it takes no turn."""
        return self._lister.rank(asked)

    def explain_candidates(self, candidates: Sequence[Candidate]) -> list[Recommendation]:
        """The candidates are one list, or the next part of one."""
        if not candidates or not (listing := candidates[0].listing).room:
            return []
        requests, offers = [each.request for each in candidates], []
        with self._turn:
            if isinstance(self.answerer, Grounded):
                answers = self.answerer.answer_in_list(requests, listing.said, listing.min_backers)
            else:
                answers = iter(self.answerer.answer_in_list(requests))
            backed = (pair for pair in zip(candidates, answers, strict=True) if pair[1].backers >= listing.min_backers)
            for (request, ranked, _), answer in itertools.islice(backed, listing.room):
                because = [Liked(item, self._ids.titles.get(item)) for item in ranked.because]
                fields = vars(self._finished(answer, request, listing.notes))
                offers.append(
                    Recommendation(
                        **fields, item=ranked.item, score=ranked.score, because=because, popular=ranked.popular
                    )
                )
        listing.room -= len(offers)
        return offers

    def warm_up(self) -> None:
        """Compiles and loads all that a request could need."""
        self.answerer.warm_up()
        self.recommend("?", 1)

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
