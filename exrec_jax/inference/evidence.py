"""Finds the training sentences that back an explanation."""

import itertools
from collections.abc import Sequence, Set

from exrec_jax.data.history import History
from exrec_jax.metrics.sentiment import polarity
from exrec_jax.text import cut

MAX_EVIDENCE = 3
_MOST_JUDGED = 20


def find_evidence(text: str, sentences: Sequence[str], history: History) -> list[str]:
    """Returns those of an item's `sentences` that name one of the text's features and do not take the opposite view.

    The two sides of a "but" take different views, so each is backed in turn.
    """
    backing = [_backing(part, sentences, history.features) for part in text.split(" but ")]
    in_turn = filter(None, itertools.chain(*itertools.zip_longest(*backing)))
    quoted = [sentence for sentence in sentences if sentence.startswith(text)][:1] if " but " in text else []
    return list(dict.fromkeys([*quoted, *in_turn]))[:MAX_EVIDENCE]


def _backing(text: str, sentences: Sequence[str], features: Set[str]) -> list[str]:
    """Sentences that add a feature not yet backed come first; then those that share most opinions, then most words."""
    words = set(text.split())
    wanted, view, opinions = words & features, polarity(text), set(filter(polarity, words))
    found = {sentence: set(sentence.split()) for sentence in sentences if not wanted.isdisjoint(sentence.split())}

    def likeness(sentence: str) -> tuple[int, float]:
        return len(found[sentence] & opinions), len(found[sentence] & words) / len(found[sentence] | words)

    ranked = sorted(found, key=likeness, reverse=True)[:_MOST_JUDGED]
    agreeing = [sentence for sentence in ranked if polarity(sentence) * view >= 0]
    evidence: list[str] = []
    while agreeing and len(evidence) < MAX_EVIDENCE:
        best = next((sentence for sentence in agreeing if found[sentence] & wanted), agreeing[0])
        agreeing.remove(best)
        wanted = wanted - found[best]
        evidence.append(best)
    return evidence


def is_quote(text: str, sentences: Sequence[str], max_words: int) -> bool:
    return any(text == cut(sentence, max_words) for sentence in sentences)
