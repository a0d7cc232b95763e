"""TextBlob's view of a sentence, and whether it agrees with a rating."""

import functools
import re
from collections.abc import Sequence

import numpy as np

from exrec_jax.system.errors import Unavailable

POSITIVE_FROM = 3.5
NEGATIVE_UP_TO = 2.5

# TextBlob's tokenizer joins emoticons across spaces; none can be spelt with these, so it treats each word alone.
_PLAIN = re.compile(r"[a-z0-9 ,.'!?-]*")
_FILLER = "the"


def _sentiment(text: str) -> tuple[float, float]:
    """Equals `TextBlob(text).sentiment`, which would take most of the scorer's time.

    A neutral word of three letters or more ends the reach of "very" and "not", and until the next word that is not
    neutral nothing else happens. Such a stretch becomes one filler, which leaves many sentences the same few words.
    """
    if not _PLAIN.fullmatch(text):
        return _judge(text)
    kept = [_FILLER]
    for word in text.split():
        for token, neutral in _tokens(word):
            if not neutral or kept[-1] != _FILLER:
                kept.append(_FILLER if neutral and len(token) > 2 else token)
    return _judge(tuple(kept))


@functools.lru_cache(maxsize=2**16)
def _tokens(word: str) -> tuple[tuple[str, bool], ...]:
    """TextBlob's tokens for a word, each with whether it is neutral."""
    from textblob.en import sentiment

    tokens = [word] if word.isalnum() else " ".join(sentiment.tokenizer(word)).split()
    meaningful = {token for token in tokens if token in sentiment or token in sentiment.negations}
    return tuple((token, (token.isalnum() or token in (",", ".", "'")) and token not in meaningful) for token in tokens)


@functools.lru_cache(maxsize=2**16)
def _judge(text: str | tuple[str, ...]) -> tuple[float, float]:
    from textblob.en import sentiment

    polarity, subjectivity = sentiment(text if isinstance(text, str) else list(text))
    return polarity, subjectivity


def polarity(text: str) -> float:
    """From -1 to 1, and 0 for a neutral text."""
    return _sentiment(text)[0]


def subjectivity(text: str) -> float:
    """From 0 to 1."""
    return _sentiment(text)[1]


def on_five_point_scale(rating: float, scale: tuple[float, float]) -> float:
    """Leaves ratings out of five stars as they are, and maps any other scale linearly onto 1 to 5."""
    low, high = scale
    if low >= 0 and 4 < high <= 5:
        return rating
    return 1 + 4 * (rating - low) / (high - low) if high > low else 3.0


def wanted_sign(rating: float, scale: tuple[float, float]) -> int:
    """The sign of polarity that agrees with `rating`, or 0 where `coherence` asks for neither."""
    stars = on_five_point_scale(rating, scale)
    return 1 if stars >= POSITIVE_FROM else -1 if stars <= NEGATIVE_UP_TO else 0


def coherence(outputs: Sequence[str], predicted: Sequence[float], scale: tuple[float, float]) -> float:
    signs = [wanted_sign(rating, scale) for rating in predicted]
    for sign, group in ((1, f"{POSITIVE_FROM} or more"), (-1, f"{NEGATIVE_UP_TO} or less")):
        if sign not in signs:
            raise Unavailable(f"no row is rated {group} out of 5 by the model; it needs both high and low predictions")
    shares = [
        np.mean([polarity(text) * side > 0 for text, sign in zip(outputs, signs, strict=True) if sign == side])
        for side in (1, -1)
    ]
    return float(np.mean(shares))
