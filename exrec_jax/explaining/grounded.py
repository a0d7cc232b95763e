"""The grounded model: rate, plan, draft under the plan's steering, and choose."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from exrec_jax.batching.requests import Request
from exrec_jax.generation.conditions import ConditionBuilder
from exrec_jax.generation.generator import Generator
from exrec_jax.grounding.choice import Judge
from exrec_jax.grounding.expectation import Expectation
from exrec_jax.grounding.phrasing import Phrasing
from exrec_jax.grounding.plans import Plan, Planner
from exrec_jax.grounding.steering import Steering
from exrec_jax.models.factors import fit_factors
from exrec_jax.runs.trained import Trained


class Grounded:
    def __init__(self, trained: Trained, builder: ConditionBuilder, generator: Generator) -> None:
        config, assets, settings = trained.config, trained.assets, trained.config.grounding
        assert settings is not None
        self._history, self._builder, self._generator = assets.history, builder, generator
        self._factors = assets.factors or fit_factors(assets.history)
        limit, self._vocabulary = config.data.max_words, assets.tokenizer.size
        expectation = Expectation(assets.history, limit)
        self._planner = Planner(assets.history, expectation, settings.plans, settings.specificity)
        features = self._planner.features
        self._steering = Steering(assets.tokenizer, expectation, features, settings.steering)
        phrasing = Phrasing(assets.history, limit)
        self._judge = Judge(expectation, phrasing, features, limit, settings.quote, settings.fluency)
        # Plans and bonuses are as long as the vocabulary, so only about a batch of them is held at once.
        self._at_once = max(config.eval.batch_size // settings.plans, 1)

    def _ratings(self, users: Sequence[str], items: Sequence[str]) -> np.ndarray:
        history = self._history
        numbers = np.array(list(map(history.users.number, users))), np.array(list(map(history.items.number, items)))
        return self._factors.predict_rating(*numbers).clip(*history.rating_range)

    def predict_rating(self, user: str, items: Sequence[str]) -> np.ndarray:
        return self._ratings([user], items)

    def choose(self, requests: Sequence[Request], references: pa.ChunkedArray | None) -> tuple[list[str], np.ndarray]:
        ratings = self._ratings([request.user for request in requests], [request.item for request in requests])
        rated = [
            dataclasses.replace(request, rating=rating) if request.rating is None else request
            for request, rating in zip(requests, ratings.tolist(), strict=True)
        ]
        # In the order of their items, so that each item's sentences are read once.
        order, texts = sorted(range(len(rated)), key=lambda number: rated[number].item), dict[int, str]()
        for start in tqdm(range(0, len(order), self._at_once), desc="grounding", delay=2, leave=False, disable=None):
            part = order[start : start + self._at_once]
            texts.update(zip(part, self._texts([rated[number] for number in part]), strict=True))
        return [texts[number] for number in range(len(rated))], ratings

    def compile_for(self, request: Request, size: int) -> None:
        self._generator.generate(self._builder.build([request] * size), np.zeros((size, self._vocabulary), np.float32))

    def _plan(self, request: Request) -> Plan:
        assert request.rating is not None
        user, item = self._history.users.number(request.user), self._history.items.number(request.item)
        return self._planner.plan(user, item, request.rating, request.keywords)

    def _texts(self, requests: Sequence[Request]) -> list[str]:
        plans = list(map(self._plan, requests))
        tasks = [(number, topic) for number, plan in enumerate(plans) for topic in plan.topics or [""]]
        briefs = (dataclasses.replace(requests[number], keywords=tuple(topic.split())) for number, topic in tasks)
        bonus = np.stack([self._steering.bonus(plans[number], topic) for number, topic in tasks])
        drafts: list[list] = [[] for _ in plans]
        for (number, _), written in zip(
            tasks, self._generator.generate(self._builder.build(briefs), bonus)[0], strict=True
        ):
            drafts[number] += written
        return list(map(self._judge.best, plans, drafts))
