"""Turns a plan into a bonus on each token's log-probability, which a sampler grants at the token's first use."""

import numpy as np

from exrec_jax.batching.tokenizers import Tokenizer
from exrec_jax.grounding.expectation import Expectation
from exrec_jax.grounding.plans import Plan
from exrec_jax.metrics.features import FeatureSet
from exrec_jax.metrics.sentiment import polarity

# In nats. A negative bonus is charged at every use.
_UNSUPPORTED, _TOPIC, _KEYWORD, _AGREEING, _OPPOSING = -30.0, 3.0, 8.0, 0.5, -2.0


class Steering:
    """Only words that are one token can be steered. The choice among the candidates checks the others."""

    def __init__(self, tokenizer: Tokenizer, expectation: Expectation, features: FeatureSet, strength: float) -> None:
        self._size, self._strength = tokenizer.size, strength
        encoded = {word: tokenizer.encode(word) for word in expectation.numbers if tokenizer.knows(word)}
        self._token_of = {word: tokens[0] for word, tokens in encoded.items() if len(tokens) == 1}
        self._tokens = np.array(list(self._token_of.values()), int)
        self._words = np.array([expectation.numbers[word] for word in self._token_of], int)
        self._signs = np.sign([polarity(word) for word in self._token_of])
        self._features = self._of(features.names)

    def _of(self, words: frozenset[str] | list[str]) -> list[int]:
        return [self._token_of[word] for word in words if word in self._token_of]

    def bonus(self, plan: Plan, topic: str) -> np.ndarray:
        agreement = self._signs * plan.sign * plan.is_english
        bonus = np.zeros(self._size, np.float32)
        bonus[self._tokens] = self._strength * plan.worth[self._words].clip(0)
        bonus[self._tokens] += _AGREEING * (agreement > 0) + _OPPOSING * (agreement < 0)
        bonus[np.setdiff1d(self._features, self._of(plan.allowed)).astype(int)] = _UNSUPPORTED
        bonus[self._of(topic.split())] += _TOPIC
        bonus[self._of(list(plan.keywords))] = _KEYWORD
        return bonus
