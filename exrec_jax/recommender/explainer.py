"""The public face of a trained run: it checks a request, has it answered, and adds titles and notes."""

import dataclasses
import functools
import logging
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import jax

from exrec_jax.config import loading
from exrec_jax.config.schema import Config
from exrec_jax.data.batching.requests import ListRequest, Request, as_request, make_list_request, make_request
from exrec_jax.nn import sharding
from exrec_jax.recommender.answers import Explanation, Liked, Recommendation
from exrec_jax.recommender.catalog import Catalog, load_catalog
from exrec_jax.recommender.generated import IGNORED, Generated
from exrec_jax.recommender.grounded import Grounded
from exrec_jax.recommender.offers import Offer, choose_offers
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system import machine
from exrec_jax.system.errors import InputError
from exrec_jax.training.trained import Trained, open_trained

_MAY_CHANGE = ("decode.", "grounding.quote", "grounding.drafts", "grounding.checker", "model.sample_prior")
_log = logging.getLogger(__name__)


def make_answerer(config: Config, catalog: Catalog, trained: Trained | None, bulk: bool) -> Generated | Grounded:
    """`trained` is the network, if the config `generates`."""
    generated = Generated(trained, bulk) if trained and config.generates else None
    if config.grounding:
        return Grounded(config.grounding, catalog, generated)
    assert generated is not None
    return generated


class Explainer:
    """Made by `exrec_jax.load`. It may be shared between threads."""

    def __init__(self, config: Config, catalog: Catalog, trained: Trained | None) -> None:
        self._config, self._catalog = config, catalog
        self._answerer = make_answerer(config, catalog, trained, bulk=False)
        self._turn = threading.Lock()
        self._warned: set[str] = set()

    @property
    def users(self) -> list[str]:
        """The user IDs that the model learned from."""
        return list(self._answerer.users)

    @property
    def items(self) -> list[str]:
        """The item IDs that the model learned from."""
        return list(self._answerer.items)

    def explain(
        self, user: str, item: str, rating: float | None = None, keywords: Sequence[str] | None = None
    ) -> Explanation:
        """Explains one pair. `rating` asks for a sentence that fits it, and `keywords` for one about them."""
        return self.explain_batch([make_request(user, item, rating, keywords)])[0]

    def explain_batch(self, requests: Iterable[Any]) -> list[Explanation]:
        """Answers, in order, dicts with the arguments of `explain`, or tuples of them."""
        asked, checked = list(requests), []
        for number, request in enumerate(asked, 1):
            try:
                checked.append(self._checked(as_request(request)))
            except InputError as error:
                raise InputError(f"Request {number}: {error}" if len(asked) > 1 else str(error)) from error
        with self._turn:
            answers = self._answerer.answer([request for request, _ in checked]) if checked else []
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
    ) -> list[Recommendation]:
        """Returns the `k` items that the user is likeliest to take up and like, the best first, each explained.

        Only `candidates` are ranked, if given, and never `exclude` or, without `include_reviewed`, what the user has
        reviewed. `liked` stands in for a visitor's history. `keywords` keeps the items that reviewers praise for
        them. With `order="rating"`, the highest predicted rating comes first.
        """
        asked = make_list_request(user, k, candidates, exclude, liked, include_reviewed, keywords, order)
        return self._explain_offers(self._offers(asked)[0])

    def _offers(self, asked: ListRequest) -> tuple[list[Offer], list[str]]:
        """Also returns the notes that all the offers share. Ranking changes nothing, so it takes no turn."""
        user, notes = self._known_form(asked.user, "user")
        asked = dataclasses.replace(asked, user=user)
        chosen, remarks = choose_offers(asked, self._config, self._catalog.ranker, self._answerer)
        notes += remarks
        return [Offer(Request(user, ranked.item, None, asked.keywords), ranked, notes) for ranked in chosen], notes

    def _explain_offers(self, offers: Sequence[Offer]) -> list[Recommendation]:
        """The offers may be a part of a list, or those of several."""
        with self._turn:
            answers = self._answerer.answer_offers([offer.request for offer in offers]) if offers else []
        return [
            Recommendation(
                **vars(self._finished(answer, request, notes)),
                item=ranked.item,
                score=ranked.score,
                because=[Liked(item, self._catalog.titles.get(item)) for item in ranked.because],
                popular=ranked.popular,
            )
            for (request, ranked, notes), answer in zip(offers, answers, strict=True)
        ]

    def _checked(self, request: Request) -> tuple[Request, list[str]]:
        low, high = self._catalog.rating_scale
        if request.rating is not None and self._config.follows_rating and not low <= request.rating <= high:
            raise InputError(f"The rating {request.rating:g} is off the scale; give one from {low:g} to {high:g}.")
        (user, of_user), (item, of_item) = (
            self._known_form(request.user, "user"),
            self._known_form(request.item, "item"),
        )
        return dataclasses.replace(request, user=user, item=item), of_user + of_item

    @functools.cached_property
    def _ids(self) -> dict[str, tuple[frozenset[str], dict[str, str]]]:
        sides = {"user": self._catalog.users, "item": self._catalog.items}
        return {side: (frozenset(ids), {name.casefold(): name for name in ids}) for side, ids in sides.items()}

    def _known_form(self, name: str, side: str) -> tuple[str, list[str]]:
        """Spaces around an ID are a slip. Another letter case may be another ID, so that is only pointed out."""
        known, folded = self._ids[side]
        if name in known:
            return name, []
        if name.strip() in known:
            return name.strip(), [f"The spaces around the {side} ID were dropped."]
        near = folded.get(name.strip().casefold())
        return name, [f"There is no {side} {name!r}. Did you mean {near!r}?"] if near else []

    def _finished(self, answer: Explanation, request: Request, notes: list[str]) -> Explanation:
        for note in answer.notes:
            if note in IGNORED and note not in self._warned:
                self._warned.add(note)
                _log.warning(note)
        return dataclasses.replace(answer, title=self._catalog.titles.get(request.item), notes=notes + answer.notes)

    def _warm_up(self) -> None:
        """Compiles and loads all that a request could need."""
        self._answerer.warm_up()
        self.recommend("?", 1)


def load(run: str | os.PathLike[str], settings: Mapping[str, Any] | None = None) -> Explainer:
    """Opens a run folder, wherever it was trained. `settings` changes keys, as in {"decode.sampler": "beam"}."""
    folder = RunFolder(run)
    stored = folder.config()
    config = loading.changed(stored, settings or {})
    if fixed := loading.differences(stored, config, (*_MAY_CHANGE, *("grounding.",) * (stored.grounding is None))):
        raise InputError(
            f"Training has fixed {', '.join(fixed)}. Only decode.*, {', '.join(_MAY_CHANGE[1:])} can change here."
        )
    if config.oracle:
        raise InputError(
            f"{folder.path} was trained with persona.query='oracle', which reads the sentence that it is to write, "
            "so it cannot answer requests. Train with persona.query='history'."
        )
    machine.use_compilation_cache()
    trained = open_trained(folder, config, sharding.make_mesh(jax.local_devices()[:1])) if config.generates else None
    return Explainer(config, load_catalog(folder, config), trained)
