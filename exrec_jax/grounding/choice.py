"""Chooses the sentence to show, from a generator's drafts, restated claims and the item's own sentences."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from exrec_jax.grounding.expectation import Expectation
from exrec_jax.grounding.phrasing import Phrasing
from exrec_jax.grounding.plans import Plan
from exrec_jax.grounding.restating import restatements
from exrec_jax.grounding.slips import is_clumsy
from exrec_jax.metrics.features import FeatureSet, holds, is_supported
from exrec_jax.metrics.scorer import repeats_a_bigram
from exrec_jax.metrics.sentiment import polarity
from exrec_jax.text import Draft, cut


class _Candidate(NamedTuple):
    text: str
    merit: float
    source: Literal["draft", "restatement", "quote"]
    ended: bool = True
    authors_sign: int = 0


class _Faults(NamedTuple):
    """The gravest comes first. No merit makes up for a fault."""

    forbidden_copy: bool = False
    missing_keywords: int = 0
    unsupported: bool = False
    from_an_opposed_review: bool = False
    contradicts_rating: bool = False
    repeats: bool = False
    unfinished: bool = False
    clumsy: bool = False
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
        faults = {}
        for candidate in sorted(self._candidates(plan, drafts), key=lambda candidate: -candidate.merit):
            faults[candidate] = self._faults(plan, candidate)
            if not any(faults[candidate]):
                break
        return min(faults, key=faults.__getitem__).text

    def _candidates(self, plan: Plan, drafts: Sequence[Draft]) -> Iterator[_Candidate]:
        overlap, limit = functools.partial(self.expectation.overlap, worth=plan.worth), self.max_words
        for text, ended in dict.fromkeys((draft.text, draft.ended) for draft in drafts):
            merit = overlap(text.split()) - self.fluency * self.phrasing.strange_runs(text.split())
            yield _Candidate(text, merit, "draft", ended)
        for text in restatements(plan.claims):
            if len(words := text.split()) <= limit:
                yield _Candidate(text, overlap(words), "restatement")
        if self.quote:
            overlaps = self.expectation.overlaps(plan.said.rows, plan.worth).tolist()
            for sentence, merit, sign in zip(plan.said.sentences, overlaps, plan.said.signs, strict=True):
                yield _Candidate(cut(sentence, limit), merit, "quote", len(sentence.split()) <= limit, sign)

    def _faults(self, plan: Plan, candidate: _Candidate) -> _Faults:
        text, sign, quoted = candidate.text, plan.sign * plan.is_english, candidate.source == "quote"
        return _Faults(
            # A text that equals a review would be a quote without the mark, perhaps of another item's review.
            forbidden_copy=not quoted and self.phrasing.is_copy(text.split()),
            missing_keywords=sum(not holds(text, keyword) for keyword in plan.keywords),
            unsupported=not is_supported(self.features.named_in(text), plan.allowed),
            from_an_opposed_review=candidate.authors_sign * plan.sign < 0,
            contradicts_rating=sign != 0 and polarity(text) * sign <= 0,
            repeats=repeats_a_bigram(text),
            unfinished=not candidate.ended,
            clumsy=candidate.source == "draft" and plan.is_english and is_clumsy(text.split(), plan.claims),
            doubtful_sentiment=sign != 0 and _vader().polarity_scores(text)["compound"] * sign <= 0,
            unseconded=not (quoted or all(self._is_seconded(plan, part) for part in text.split(" but "))),
        )

    def _is_seconded(self, plan: Plan, text: str) -> bool:
        """Whether some reviewer of the item took the text's view of a feature that it names."""
        view = int(np.sign(polarity(text)))
        return view == 0 or any(view in plan.said.views.get(name, ()) for name in self.features.named_in(text))
