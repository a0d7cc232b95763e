"""Finds the training sentences that back an explanation."""

from collections.abc import Sequence

from exrec_jax.data.history import History
from exrec_jax.metrics.sentiment import polarity
from exrec_jax.text import cut

MAX_EVIDENCE = 3


def find_evidence(text: str, sentences: Sequence[str], history: History) -> list[str]:
    """Returns those of an item's `sentences` that name one of the text's features and do not take the opposite view.

    Sentences that add a feature not yet backed come first, then those that share the most words with the text.
    """
    words = set(text.split())
    wanted, view = words & history.features, polarity(text)
    found = {sentence: set(sentence.split()) for sentence in sentences if not wanted.isdisjoint(sentence.split())}
    ranked = sorted(found, key=lambda sentence: -len(found[sentence] & words) / len(found[sentence] | words))
    agreeing = [sentence for sentence in ranked[:20] if polarity(sentence) * view >= 0]
    evidence: list[str] = []
    while agreeing and len(evidence) < MAX_EVIDENCE:
        best = next((sentence for sentence in agreeing if found[sentence] & wanted), agreeing[0])
        agreeing.remove(best)
        wanted = wanted - found[best]
        evidence.append(best)
    return evidence


def is_quote(text: str, sentences: Sequence[str], max_words: int) -> bool:
    return any(text == cut(sentence, max_words) for sentence in sentences)
