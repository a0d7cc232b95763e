"""Builds sentences from one or two of an item's claims."""

import itertools
from collections.abc import Iterator

from exrec_jax.grounding.claims import Claim, Claims
from exrec_jax.grounding.slips import says_a_word_twice


def _openings(claim: Claim, found: Claims) -> Iterator[str]:
    for subject, kind in itertools.product(found.subjects, claim.kinds):
        # "The film is a great movie" names the thing twice.
        if claim.feature not in found.names or set(found.names).isdisjoint(subject.split()):
            yield f"{subject} {kind}"
    if claim.clause:
        yield claim.clause


def _endings(first: Claim, second: Claim, after_a_kind: bool, found: Claims) -> Iterator[str]:
    if second.clause and second.feature not in found.names:
        yield f"{'and' if first.sign == second.sign else 'but'} {second.clause}"
    if second.possession and after_a_kind and first.sign == second.sign:
        yield from (f"{link} {second.possession}" for link in ("with", "and it has"))


def restatements(found: Claims) -> Iterator[str]:
    for first in found.claims:
        for opening in _openings(first, found):
            endings = (
                end for second in found.claims for end in _endings(first, second, opening != first.clause, found)
            )
            for text in (opening, *(f"{opening} {ending}" for ending in endings)):
                if not says_a_word_twice(text.split()):
                    yield text
