"""Shows a model's sentence only if the reader would quote it, and it follows from what other reviewers wrote."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from exrec_jax.components.claims.checking import Entail, check, is_testimony
from exrec_jax.components.claims.choice import MAX_EVIDENCE, ClaimChooser, ClaimQuery, Reason
from exrec_jax.components.claims.indexing import Lens, opinions_in
from exrec_jax.components.claims.reader import Reader
from exrec_jax.components.claims.reading import read_drafts, terms_of
from exrec_jax.data.batching.requests import Request
from exrec_jax.text.cleaning import as_sentence

MOST_SOURCES = 4
Draft = Callable[[Sequence[Request], Sequence[Sequence[str]] | None], list[list[str]]]
"""Maps requests, and their histories if those are planned, to a network's sentences for each, the likeliest first."""


class _Attempt(NamedTuple):
    sentence: str
    query: ClaimQuery
    plan: Reason | None


@dataclasses.dataclass(frozen=True)
class Judge:
    """Reads a model's sentences as it would a reviewer's."""

    reader: Reader
    lens: Lens

    def __call__(self, sentences: Sequence[str]) -> list[list[tuple[str, int]]]:
        """Returns the topics and stances of each, or none if it could not be quoted."""
        read = read_drafts(sentences, self.reader)
        return [opinions_in(read[sentence], self.lens) if sentence in read else [] for sentence in sentences]


def _own_words(drafts: list[str], sources: list[str]) -> list[str]:
    """A copy of a source is a quote, which is shown as the reviewer spelt it."""
    copies = set(map(terms_of, ["", *sources]))
    return [draft for draft in drafts if terms_of(draft) not in copies]


class DraftChecker:
    """Has a network write for requests, and returns the claims that its sentences make.

    With `planned`, a request's claim is chosen first and the network reads its sentences. Without `entail`, what it
    then writes is passed unchecked.
    """

    def __init__(self, draft: Draft, chooser: ClaimChooser, judge: Judge, entail: Entail | None, planned: bool) -> None:
        self._draft, self._chooser, self._judge, self._entail, self._planned = draft, chooser, judge, entail, planned

    def __call__(self, requests: Sequence[Request], queries: Sequence[ClaimQuery]) -> list[Reason | None]:
        """Returns for each request the likeliest sentence that passes, if any does."""
        plans = [self._chooser.choose(query) if self._planned else None for query in queries]
        rows = [row for row, plan in enumerate(plans) if plan or not self._planned]
        untried = dict(zip(rows, self._drafts([(requests[row], plans[row]) for row in rows]), strict=True))
        reasons: list[Reason | None] = [None] * len(requests)
        while untried := {row: left for row, left in untried.items() if left and not reasons[row]}:
            tried = [_Attempt(as_sentence(left.pop(0)), queries[row], plans[row]) for row, left in untried.items()]
            for row, reason in zip(untried, self._checked(tried), strict=True):
                reasons[row] = reason
        return reasons

    def _drafts(self, asked: list[tuple[Request, Reason | None]]) -> list[list[str]]:
        if not asked:
            return []
        requests = [
            dataclasses.replace(request, keywords=(plan.aspect,))
            if plan and plan.aspect and not request.keywords
            else request
            for request, plan in asked
        ]
        sources = [self._texts(plan) for _, plan in asked]
        return list(map(_own_words, self._draft(requests, sources if self._planned else None), sources))

    def _texts(self, claim: Reason | None) -> list[str]:
        return list(map(self._chooser.text, claim.evidence)) if claim else []

    def _checked(self, tried: list[_Attempt]) -> list[Reason | None]:
        if self._entail is None:
            return [plan and plan._replace(sentence=sentence) for sentence, _, plan in tried]
        sentences = [attempt.sentence for attempt in tried]
        claims = list(map(self._claim, tried, self._judge(sentences)))
        backing = check(sentences, list(map(self._texts, claims)), self._entail)
        return [
            claim._replace(sentence=sentence, evidence=[claim.evidence[place] for place in places[:MAX_EVIDENCE]])
            if claim and places
            else None
            for sentence, claim, places in zip(sentences, claims, backing, strict=True)
        ]

    def _claim(self, attempt: _Attempt, opinions: list[tuple[str, int]]) -> Reason | None:
        """The claim whose counts a sentence would be shown with, and whose sentences must back it."""
        sentence, query, plan = attempt
        if len({stance for _, stance in opinions}) != 1 or sentence in query.avoid or is_testimony(sentence):
            return None
        if plan and (plan.aspect, plan.stance) in opinions and self._chooser.meets(terms_of(sentence), query):
            return plan
        return self._chooser.backing(query, *opinions[0], terms_of(sentence), MOST_SOURCES)
