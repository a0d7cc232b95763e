"""Shows a model's sentence only if the reader would quote it, and it follows from what other reviewers wrote."""

import dataclasses
from collections.abc import Sequence

from exrec_jax.components.claims.checking import Entail, check
from exrec_jax.components.claims.choice import MAX_EVIDENCE, ClaimChooser, ClaimQuery, Reason
from exrec_jax.components.claims.indexing import Lens, opinions_in
from exrec_jax.components.claims.reader import Reader
from exrec_jax.components.claims.reading import read_drafts, terms_of
from exrec_jax.text.cleaning import as_sentence

MOST_SOURCES = 4


@dataclasses.dataclass(frozen=True)
class Judge:
    """Reads a model's sentences as it would a reviewer's."""

    reader: Reader
    lens: Lens

    def __call__(self, sentences: Sequence[str]) -> list[list[tuple[str, int]]]:
        """Returns the topics and stances of each, or none if it could not be quoted."""
        read = read_drafts(sentences, self.reader)
        return [opinions_in(read[sentence], self.lens) if sentence in read else [] for sentence in sentences]


def check_drafts(
    drafts: Sequence[str], queries: Sequence[ClaimQuery], chooser: ClaimChooser, judge: Judge, entail: Entail
) -> list[Reason | None]:
    sentences = list(map(as_sentence, drafts))
    claims = [
        chooser.backing(query, *opinions[0], terms_of(sentence), MOST_SOURCES)
        if len({stance for _, stance in opinions}) == 1
        else None
        for sentence, query, opinions in zip(sentences, queries, judge(sentences), strict=True)
    ]
    backing = check(sentences, [list(map(chooser.text, claim.evidence)) if claim else [] for claim in claims], entail)
    return [
        claim._replace(sentence=sentence, evidence=[claim.evidence[place] for place in places[:MAX_EVIDENCE]])
        if claim and places
        else None
        for sentence, claim, places in zip(sentences, claims, backing, strict=True)
    ]
