"""Finds the training sentences that back an explanation."""

import itertools
import re
from collections.abc import Sequence

from exrec_jax.text.features import FeatureSet, holds
from exrec_jax.text.sentiment import polarity
from exrec_jax.text.words import cut

MAX_EVIDENCE = 3
_MOST_JUDGED = 20
# A text that names no feature is backed by sentences with which it has this share of words in common.
_ALIKE = 0.4
_CONTRAST = re.compile(r" (?:but|although|though|yet|while) ")


def find_evidence(text: str, sentences: Sequence[str], features: FeatureSet, keywords: Sequence[str] = ()) -> list[str]:
    """Returns the sentence that the text quotes, then those of an item's `sentences` that take its view of a feature.

    The two sides of a "but" take different views, so each is backed in turn. Nothing backs a text that follows a
    keyword which no reviewer of the item used.
    """
    if any(holds(text, word) and not any(holds(sentence, word) for sentence in sentences) for word in keywords):
        return []
    quoted = [sentence for sentence in sentences if text and cut(sentence, len(text.split())) == text]
    backing = [_backing(part, sentences, features) for part in _CONTRAST.split(text)]
    in_turn = filter(None, itertools.chain(*itertools.zip_longest(*backing)))
    return list(dict.fromkeys([*sorted(quoted, key=len)[:1], *in_turn]))[:MAX_EVIDENCE]


def _backing(text: str, sentences: Sequence[str], features: FeatureSet) -> list[str]:
    """Sentences that add a feature not yet backed come first; then those that share most opinions, then most words."""
    words, wanted, view = set(text.split()), features.named_in(text), polarity(text)
    opinions = set(filter(polarity, words))

    def likeness(sentence: str) -> tuple[int, float]:
        own = set(sentence.split())
        return len(own & opinions), len(own & words) / max(len(own | words), 1)

    def backed_by(sentence: str) -> frozenset[str]:
        clauses = (clause for clause in _CONTRAST.split(sentence) if view == 0 or polarity(clause) * view > 0)
        return wanted & frozenset().union(*map(features.named_in, clauses))

    if not wanted:
        return [s for s in sorted(sentences, key=likeness, reverse=True)[:MAX_EVIDENCE] if likeness(s)[1] >= _ALIKE]
    naming = [sentence for sentence in dict.fromkeys(sentences) if wanted & features.named_in(sentence)]
    ranked = sorted(naming, key=likeness, reverse=True)[:_MOST_JUDGED]
    agreeing = {sentence: backed for sentence in ranked if (backed := backed_by(sentence))}
    evidence: list[str] = []
    lacking = set(wanted)
    while agreeing and len(evidence) < MAX_EVIDENCE:
        best = next((sentence for sentence, backed in agreeing.items() if backed & lacking), next(iter(agreeing)))
        lacking -= agreeing.pop(best)
        evidence.append(best)
    return evidence


def is_quote(text: str, sentences: Sequence[str], max_words: int) -> bool:
    return any(text == cut(sentence, max_words) for sentence in sentences)


def count_views(
    text: str, sentences: Sequence[str], authors: Sequence[int], features: FeatureSet
) -> tuple[str | None, int, int]:
    """Returns the first feature that the text names, and how many authors take its view of that and the opposite."""
    aspect, view = min(features.named_in(text), key=text.find, default=None), polarity(text)
    if aspect is None:
        return None, 0, 0
    naming = [
        (sentence, author) for sentence, author in zip(sentences, authors, strict=True) if holds(sentence, aspect)
    ]
    agreement = [(polarity(sentence) * view, author) for sentence, author in naming]
    backers, disputers = ({author for sign, author in agreement if sign * side > 0} for side in (1, -1))
    return aspect, len(backers), len(disputers - backers)
