"""From requests to explanations: conditions, candidates, a choice among them, and evidence."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from exrec_jax.batching.history import UNKNOWN
from exrec_jax.batching.requests import Request
from exrec_jax.explaining.answers import Explanation
from exrec_jax.explaining.evidence import find_evidence, is_quote
from exrec_jax.explaining.grounded import Grounded
from exrec_jax.generation.conditions import ConditionBuilder
from exrec_jax.generation.generator import Generator
from exrec_jax.metrics.features import FeatureSet
from exrec_jax.runs.trained import Trained


class Answer(NamedTuple):
    explanation: Explanation
    predicted_rating: float | None


class Chooser(Protocol):
    def choose(
        self, requests: Sequence[Request], references: pa.ChunkedArray | None
    ) -> tuple[list[str], np.ndarray | None]:
        """Returns a text and a predicted rating for each request."""

    def predict_rating(self, user: str, items: Sequence[str]) -> np.ndarray: ...

    def compile_for(self, request: Request, size: int) -> None:
        """Runs the generator on one batch of this size."""


class Likeliest:
    """Takes the candidate that the model itself finds likeliest, word for word."""

    def __init__(self, builder: ConditionBuilder, generator: Generator) -> None:
        self._builder, self._generator = builder, generator

    def choose(
        self, requests: Sequence[Request], references: pa.ChunkedArray | None
    ) -> tuple[list[str], np.ndarray | None]:
        drafts, ratings = self._generator.generate(self._builder.build(requests, references=references))
        return [max(row, key=lambda draft: draft.score).text for row in drafts], ratings

    def predict_rating(self, user: str, items: Sequence[str]) -> np.ndarray:
        return self._generator.predict_rating(self._builder.build(Request(user, item) for item in items))

    def compile_for(self, request: Request, size: int) -> None:
        self.choose([request] * size, None)


class Answerer:
    def __init__(self, trained: Trained, builder: ConditionBuilder, bulk: bool) -> None:
        self._config, self._history = trained.config, trained.assets.history
        self._features = FeatureSet(self._history.features)
        generator = Generator(trained, bulk)
        self.chooser: Chooser = (
            Grounded(trained, builder, generator) if trained.config.grounding else Likeliest(builder, generator)
        )

    def answer(self, requests: Sequence[Request], references: pa.ChunkedArray | None = None) -> list[Answer]:
        texts, ratings = self.chooser.choose(requests, references)
        predictions = [None] * len(requests) if ratings is None else ratings.tolist()
        return list(map(self._finish, requests, texts, predictions))

    def _finish(self, request: Request, text: str, predicted: float | None) -> Answer:
        history = self._history
        user, item = history.users.number(request.user), history.items.number(request.item)
        sentences = history.values("text", history.items.rows(item))
        asked = request.rating is not None and self._config.model.reads_rating
        explanation = Explanation(
            text=text,
            rating=request.rating if asked else predicted,
            evidence=find_evidence(text, sentences, self._features, request.keywords),
            cold_start=UNKNOWN in (user, item),
            quote=is_quote(text, sentences, self._config.data.max_words),
        )
        return Answer(explanation, predicted)
