"""Builds sentences from one or two of an item's claims."""

import itertools
from collections.abc import Iterator

from exrec_jax.grounding.claims import PRONOUN_SUBJECTS, Claim, Claims
from exrec_jax.grounding.slips import says_a_word_twice


def _openings(claim: Claim, found: Claims) -> Iterator[tuple[str, bool]]:
    """Yields each opening, and whether "with" can follow it."""
    for subject, kind in itertools.product(found.subjects, claim.kinds):
        yield f"{subject} {kind}", True
    if claim.clause:
        yield claim.clause, False
    if claim.possession:
        yield f"it has {claim.possession}", False
        for subject, name in itertools.product(PRONOUN_SUBJECTS, found.names):
            yield f"{subject} {'an' if name[0] in 'aeiou' else 'a'} {name} with {claim.possession}", False


def _endings(first: Claim, second: Claim, takes_with: bool) -> Iterator[str]:
    if second.clause:
        yield f"{'and' if first.sign == second.sign else 'but'} {second.clause}"
    if second.possession and takes_with and first.sign == second.sign:
        yield from (f"{link} {second.possession}" for link in ("with", "and it has"))


def restatements(found: Claims) -> Iterator[str]:
    for first in found.claims:
        for opening, takes_with in _openings(first, found):
            endings = (ending for second in found.claims for ending in _endings(first, second, takes_with))
            for text in (opening, *(f"{opening} {ending}" for ending in endings)):
                # "The film is a great movie" names the thing twice.
                if not says_a_word_twice(words := text.split()) and sum(map(words.count, found.names)) < 2:
                    yield text
