"""A sentence's polarity and subjectivity, as TextBlob gives them."""

import functools
import re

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
