"""Which words mean the same, or the opposite.

Every cosine is of vectors less the mean of the corpus's own. Unrelated words then lie near 0 and equal ones at 1,
however narrow the encoder's own range is.
"""

import functools
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from exrec_jax.components.claims.reading import terms_of

Embed = Callable[[Sequence[str]], np.ndarray]
UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
# The cosines from which two words are forms or translations of one, mean nearly the same, and are related.
SAME, NEAR, RELATED = 0.85, 0.66, 0.4
# A word's opposite has this cosine with its negation, which is this much more than with the word itself.
_OPPOSITE, _OPPOSED = 0.48, 0.15
# What bare praise and bare blame mean. The encoder is multilingual, so these serve for any language.
VERDICTS = ("great", "terrible")
_ROWS_AT_ONCE = 2048


def centred(vectors: np.ndarray, centre: np.ndarray | float) -> np.ndarray:
    moved = vectors.astype(np.float32) - centre
    return moved / np.linalg.norm(moved, axis=-1, keepdims=True).clip(1e-6)


def mean_of(vectors: np.ndarray) -> np.ndarray:
    """Shrunk a little, or the only two vectors of a tiny shop would be opposites."""
    return vectors.sum(0, dtype=np.float32) / (len(vectors) + 1)


@functools.lru_cache(1 << 16)
def folded(name: str) -> str:
    return terms_of(name).strip()


def words_in(terms: str) -> Iterator[str]:
    """In a script without spaces, most words are a pair of characters."""
    for word in terms.split():
        yield from (word[at : at + 2] for at in range(len(word) - 1)) if UNSPACED.match(word) else [word]


def between_spaces(word: str) -> str:
    """A word as it is found in a sentence's terms."""
    return word if UNSPACED.match(word) else f" {word} "


def nearest(vectors: np.ndarray, others: np.ndarray, labels: Sequence[str], least: float) -> list[str | None]:
    """Returns the label of the nearest of `others` to each vector, if their cosine is `least` or more."""
    if not labels:
        return [None] * len(vectors)
    parts = (part @ others.T for part in np.array_split(vectors, 1 + len(vectors) // _ROWS_AT_ONCE))
    return [labels[row.argmax()] if row.max() >= least else None for part in parts for row in part]


def negation(word: str) -> str:
    """The encoder is multilingual, so this serves for a word of any language."""
    return f"not {word}"


def opposites(like: np.ndarray, negated: np.ndarray) -> np.ndarray:
    """Takes words' cosines with a word and with its negation, and returns the rows of those that mean its opposite.

    Without them "clean" would be counted and "dirty" not, in the product's favour.
    """
    return np.flatnonzero((negated >= _OPPOSITE) & (negated - like >= _OPPOSED) & (like >= _OPPOSED))
