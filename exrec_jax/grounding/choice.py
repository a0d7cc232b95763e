"""Chooses the sentence to show, from a generator's drafts, restated claims and the item's own sentences."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from exrec_jax.grounding.expectation import Expectation
from exrec_jax.grounding.phrasing import Phrasing
from exrec_jax.grounding.plans import Plan
from exrec_jax.grounding.restating import restatements
from exrec_jax.grounding.slips import is_clumsy
from exrec_jax.metrics.features import FeatureSet, holds, is_supported
from exrec_jax.metrics.scorer import repeats_a_bigram
from exrec_jax.metrics.sentiment import polarity

# As much merit as a good sentence has, so that a clumsy draft is a last resort.
_CLUMSINESS = 0.2


class Draft(NamedTuple):
    """A candidate text, its tokens' mean log-probability, and whether it ended before the length limit."""

    text: str
    score: float
    ended: bool


class _Faults(NamedTuple):
    """The gravest comes first. No merit makes up for a fault."""

    forbidden_copy: bool = False
    missing_keywords: int = 0
    unsupported: bool = False
    from_an_opposed_review: bool = False
    contradicts_rating: bool = False
    repeats: bool = False
    unfinished: bool = False
    doubtful_sentiment: bool = False
    unseconded: bool = False


@functools.cache
def _vader() -> Any:
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    return SentimentIntensityAnalyzer()


@dataclasses.dataclass(frozen=True)
class Judge:
    expectation: Expectation
    phrasing: Phrasing
    features: FeatureSet
    max_words: int
    quote: bool
    fluency: float

    def best(self, plan: Plan, drafts: Sequence[Draft]) -> str:
        """Returns the candidate of highest merit among those with the fewest and lightest faults."""
        merits = {(draft.text, draft.ended, False): self._merit(plan, draft) for draft in drafts}
        for text in restatements(plan.claims):
            if len(words := text.split()) <= self.max_words:
                merits[text, True, False] = self.expectation.overlap(words, plan.worth)
        opposed = set()
        if self.quote:
            overlaps = self.expectation.overlaps(plan.said.rows, plan.worth).tolist()
            for sentence, overlap, sign in zip(plan.said.sentences, overlaps, plan.said.signs, strict=True):
                words = sentence.split()
                quote = " ".join(words[: self.max_words]), len(words) <= self.max_words, True
                merits[quote] = overlap
                if sign * plan.sign < 0:
                    opposed.add(quote)
        faults = {}
        for candidate in sorted(merits, key=merits.__getitem__, reverse=True):
            faults[candidate] = self._faults(plan, *candidate)._replace(from_an_opposed_review=candidate in opposed)
            if not any(faults[candidate]):
                break
        return min(faults, key=faults.__getitem__)[0]

    def _merit(self, plan: Plan, draft: Draft) -> float:
        words = draft.text.split()
        slips = self.fluency * self.phrasing.strange_runs(words) + _CLUMSINESS * is_clumsy(words, plan.claims)
        return self.expectation.overlap(words, plan.worth) - slips

    def _faults(self, plan: Plan, text: str, ended: bool, quoted: bool) -> _Faults:
        named, sign = self.features.named_in(text), plan.sign * plan.is_english
        return _Faults(
            # A draft that equals a review would be a quote without the mark, perhaps of another item's review.
            forbidden_copy=not quoted and self.phrasing.is_copy(text.split()),
            missing_keywords=sum(not holds(text, keyword) for keyword in plan.keywords),
            unsupported=not is_supported(named, plan.allowed),
            contradicts_rating=sign != 0 and polarity(text) * sign <= 0,
            repeats=repeats_a_bigram(text),
            unfinished=not ended,
            doubtful_sentiment=sign != 0 and _vader().polarity_scores(text)["compound"] * sign <= 0,
            unseconded=not (quoted or all(self._is_seconded(plan, part) for part in text.split(" but "))),
        )

    def _is_seconded(self, plan: Plan, text: str) -> bool:
        """Whether some reviewer of the item took the text's view of a feature that it names."""
        view = int(np.sign(polarity(text)))
        return view == 0 or any(view in plan.said.views.get(name, ()) for name in self.features.named_in(text))
