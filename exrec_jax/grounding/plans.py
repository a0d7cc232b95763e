"""What an explanation should be about, and what each word would be worth in it."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from exrec_jax.batching.history import History
from exrec_jax.grounding.claims import COLUMNS, Claim, Claims, Usage
from exrec_jax.grounding.expectation import Expectation
from exrec_jax.language.tagging import is_english
from exrec_jax.metrics.features import FeatureSet
from exrec_jax.metrics.sentiment import polarity, wanted_sign

# For an item of which nothing is known, only the features that most items share are safe to name.
_COMMON_FEATURES = 3
_MOST_CLAIMS, _MOST_SUBJECTS = 8, 7


class Said(NamedTuple):
    """An item's sentences, their ratings' signs, the signs with which they name each feature, and their claims."""

    rows: np.ndarray
    sentences: list[str]
    signs: list[int]
    views: dict[str, set[int]]
    claims: Claims


@dataclasses.dataclass(frozen=True)
class Plan:
    """`sign` is the polarity that the rating calls for. `topics` are the features to draft sentences about."""

    sign: int
    is_english: bool
    said: Said
    allowed: frozenset[str]
    keywords: tuple[str, ...]
    topics: list[str]
    claims: Claims
    worth: np.ndarray


class Planner:
    def __init__(self, history: History, expectation: Expectation, topics: int, specificity: float) -> None:
        self._history, self._expectation, self._topics, self._specificity = history, expectation, topics, specificity
        self.features = FeatureSet(history.features)
        pairs = history.table.group_by(["feature", "item"], use_threads=False).aggregate([])
        spread = sorted(pairs["feature"].value_counts().to_pylist(), key=lambda row: (-row["counts"], row["values"]))
        self._common = frozenset([row["values"] for row in spread if row["values"]][:_COMMON_FEATURES])
        # In another language, the lexicons would find sentiment only in stray words.
        spread_rows = np.linspace(0, len(history) - 1, 200).astype(int)
        self._is_english = bool(
            np.mean([is_english(text.split()) for text in history.values("text", spread_rows)]) > 0.5
        )
        self._usage = Usage(history)
        self._said = functools.lru_cache(1024)(self._read)

    def _read(self, item: int) -> Said:
        rows = self._history.items.rows(item)
        sentences, views = self._history.values("text", rows), dict[str, set[int]]()
        for sentence in sentences:
            for feature in self.features.named_in(sentence):
                views.setdefault(feature, set()).add(int(np.sign(polarity(sentence))))
        columns = zip(*(self._history.values(name, rows) for name in COLUMNS), strict=True)
        signs = [wanted_sign(rating, self._history.rating_scale) for rating in self._history.ratings[rows]]
        return Said(rows, sentences, signs, views, self._usage.claims_in(columns))

    def plan(self, user: int, item: int, rating: float, keywords: tuple[str, ...]) -> Plan:
        expectation, said = self._expectation, self._said(item)
        sign = wanted_sign(rating, self._history.rating_scale)
        worth = expectation.overall + (1 + self._specificity) * expectation.lean(user, item, rating)
        offered = frozenset(said.views) or self._common

        def promise(feature: str) -> tuple[bool, float, str]:
            """A feature of which some reviewer took the wanted view comes before one that is merely likely."""
            seconded = sign == 0 or sign in said.views.get(feature, ())
            return seconded, expectation.overlap(feature.split(), worth), feature

        topics = list(keywords) or sorted(offered, key=promise, reverse=True)
        allowed = offered | self.features.named_in(" ".join(keywords))

        def interest(claim: Claim) -> tuple[bool, float]:
            return claim.feature in keywords, expectation.overlap(f"{claim.feature} {claim.opinion}".split(), worth)

        agreeing = sorted((claim for claim in said.claims.claims if claim.sign * sign >= 0), key=interest, reverse=True)
        claims = said.claims._replace(claims=agreeing[:_MOST_CLAIMS], subjects=said.claims.subjects[-_MOST_SUBJECTS:])
        return Plan(sign, self._is_english, said, allowed, keywords, topics[: self._topics], claims, worth)
