"""The public face of a trained run."""

import dataclasses
import logging
import numbers
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from exrec_jax import machine, sharding
from exrec_jax.batching.requests import Request, as_request, identifier, make_request
from exrec_jax.config import loading
from exrec_jax.errors import InputError
from exrec_jax.explaining.answering import Answerer
from exrec_jax.explaining.answers import Explanation, Recommendation
from exrec_jax.generation.conditions import ConditionBuilder
from exrec_jax.generation.generator import BATCH_SIZES
from exrec_jax.language.cleaning import tokenise
from exrec_jax.runs.folder import RunFolder
from exrec_jax.runs.trained import Trained, open_trained

_log = logging.getLogger(__name__)


class Explainer:
    """Made by `exrec_jax.load`. It may be shared between threads."""

    def __init__(self, trained: Trained) -> None:
        self._config, self._assets = trained.config, trained.assets
        self._answerer = Answerer(trained, ConditionBuilder(trained.config, trained.assets), bulk=False)
        self._turn = threading.Lock()
        self._warned: set[str] = set()

    @property
    def users(self) -> list[str]:
        """The user IDs seen in training."""
        return list(self._assets.history.users.ids)

    @property
    def items(self) -> list[str]:
        """The item IDs seen in training."""
        return list(self._assets.history.items.ids)

    def explain(
        self, user: str, item: str, rating: float | None = None, keywords: Sequence[str] | None = None
    ) -> Explanation:
        """Explains one pair. `rating` asks for a sentence that fits it, and `keywords` for one that names them."""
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
            return [answer.explanation for answer in self._answerer.answer(checked)] if checked else []

    def recommend(self, user: str, k: int = 5) -> list[Recommendation]:
        """Returns the `k` best-rated items that the user has not reviewed, the best first, each explained."""
        user, history = identifier(user, "user"), self._assets.history
        if isinstance(k, bool) or not isinstance(k, numbers.Integral) or k < 1:
            raise InputError(f"k must be a whole number from 1 up, not {k!r}.")
        if not self._config.model.predicts_rating:
            raise InputError("This model predicts no ratings, so it cannot rank items. Train small_grounded instead.")
        reviewed = history.items.of_row[history.users.rows(history.users.number(user), None)]
        unseen = [history.items.ids[number - 1] for number in np.setdiff1d(np.arange(1, history.items.count), reviewed)]
        if not unseen:
            return []
        with self._turn:
            ratings = self._answerer.chooser.predict_rating(user, unseen)
        best = [unseen[place] for place in np.argsort(-ratings, kind="stable")[:k]]
        answers = self.explain_batch((user, item) for item in best)
        return [Recommendation(**vars(answer), item=item) for answer, item in zip(answers, best, strict=True)]

    def _checked(self, request: Request) -> Request:
        model, (low, high) = self._config.model, self._assets.history.rating_scale
        if request.rating is not None:
            if not model.reads_rating:
                self._warn_once("This model is not told a rating, so it ignores one. small_grounded follows it.")
            elif not low <= request.rating <= high:
                raise InputError(f"The rating {request.rating:g} is off the scale; give one from {low:g} to {high:g}.")
        if request.keywords and not self._config.follows_keywords:
            self._warn_once("This model was trained without keywords, so it ignores them. small_grounded follows them.")
        spelt = self._assets.history.features.__contains__
        words = [word for keyword in request.keywords for word in ([keyword] if spelt(keyword) else tokenise(keyword))]
        known = tuple(word for word in words if spelt(word) or self._assets.tokenizer.knows(word))
        if len(known) < len(words):
            self._warn_once("A keyword that the model does not know is left out.")
        return dataclasses.replace(request, keywords=known)

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _log.warning(message)

    def _warm_up(self) -> None:
        """Compiles every batch size, and fills every lazy table, that a request could need."""
        history = self._assets.history
        plain = Request(history.users.ids[0], history.items.ids[0])
        steered = dataclasses.replace(plain, keywords=tuple(history.values("text", np.arange(1))[0].split()[:1]))
        self._answerer.answer([steered])
        for size in BATCH_SIZES:
            self._answerer.chooser.compile_for(plain, size)
            if self._config.model.predicts_rating:
                self._answerer.chooser.predict_rating(plain.user, [plain.item] * size)


def load(run: str | os.PathLike[str], settings: Mapping[str, Any] | None = None) -> Explainer:
    """Opens a run folder, wherever it was trained. `settings` changes keys, as in {"grounding.quote": False}."""
    folder = RunFolder(run)
    config = loading.changed(folder.config(), settings or {})
    if fixed := loading.differences(folder.config(), config, ("decode.", "grounding.", "model.sample_prior")):
        raise InputError(
            f"Training has fixed {', '.join(fixed)}. Only decode.*, grounding.* and model.sample_prior can change here."
        )
    if config.oracle:
        raise InputError(
            f"{folder.path} was trained with persona.query='oracle', which reads the sentence that it is to write, "
            "so it cannot answer requests. Train with persona.query='history'."
        )
    machine.use_compilation_cache()
    return Explainer(open_trained(folder, config, sharding.make_mesh(jax.local_devices()[:1])))
