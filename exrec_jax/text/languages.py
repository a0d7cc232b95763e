"""Which language a text is in. A few words say little, so what the texts around them are in counts too."""

import collections
import functools
from collections.abc import Mapping, Sequence

from py3langid.langid import MODEL_FILE, LanguageIdentifier

# The share that is granted to every language, however seldom it has been met.
_UNMET = 0.01
_TELLING_CHARACTERS = 400


@functools.cache
def _identifier() -> LanguageIdentifier:
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages([code for code in identifier.labels if len(code) == 2])
    return identifier


def language_of(text: str, shares: Mapping[str, float]) -> str:
    """Returns an ISO 639-1 code. `shares` says how common each language is where the text comes from."""
    ranked = _identifier().rank(text[:_TELLING_CHARACTERS])
    return max(ranked, key=lambda entry: entry[1] * (_UNMET + shares.get(entry[0], 0)))[0]


def language_shares(texts: Sequence[str]) -> dict[str, float]:
    """Returns the share of the texts in each language, the commonest first. A doubtful text counts for little."""
    votes: dict[str, float] = collections.defaultdict(float)
    for text in texts:
        code, probability = _identifier().classify(text[:_TELLING_CHARACTERS])
        votes[code] += probability**2
    total = sum(votes.values())
    return {code: votes[code] / total for code in sorted(votes, key=lambda code: -votes[code])}
