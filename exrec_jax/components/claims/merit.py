"""Rates each of an item's sentences as a reason: how well it reads, and how much it says of this item and no other."""

import collections
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import special

from exrec_jax.components.claims.meaning import UNSPACED, words_in
from exrec_jax.components.claims.stance import COMPLAINT, PRAISE

_SAMPLE = 10_000
# A sentence's merit: for reading well, for each logit of the reader's certainty, and for being like the item's others.
_REASON, _CERTAIN, _TYPICAL = 6.0, 0.2, 5.0
# It gains from a rating that leans its way, from words that tell this item from others, and from each doubling of its
# length up to that of a full sentence, in bytes. Telling words in a complaint are too often mere description.
_RATED, _TELLING, _LENGTH, _FULL = {PRAISE: 2.0, COMPLAINT: 3.5}, {PRAISE: 0.9, COMPLAINT: 0.3}, 0.9, 100
# It gains from words that the item's other reviewers use, and loses for one that nobody else has, too often a slip.
_SHARED, _LONE = 25.0, 0.7
# A word in more than this share of the sentences is grammar, or the trade's small change.
_COMMON = 0.04
_SUREST, _MOST_TELLING, _MOST_SHARED = 0.998, 3.0, 0.12


class Usage:
    """How many of a shop's sentences hold each word, judged by an even sample of their `terms`."""

    def __init__(self, terms: pa.ChunkedArray) -> None:
        sample = terms.take(np.arange(0, len(terms), 1 + len(terms) // _SAMPLE)).to_pylist()
        self._holding = collections.Counter(word for own in sample for word in set(words_in(own)))
        self._sampled, self._sentences = len(sample), len(terms)
        self._rarest, common = math.log(len(sample) + 1), _COMMON * len(sample)
        self._weights = {word: (self._rarest - math.log(n)) * (n <= common) for word, n in self._holding.items()}

    def is_lone(self, word: str) -> bool:
        """In a script without spaces, most pairs of characters are rare, and no slip."""
        return self._holding[word] <= 1 and not UNSPACED.match(word)

    def familiarity(self, words: Iterable[str], rates: Mapping[str, float]) -> float:
        """The mean of the words' `rates` of use, in which rare words weigh most and common ones nothing."""
        weights = {word: self._weights.get(word, self._rarest) for word in words}
        used = math.fsum(weight * rates.get(word, 0) for word, weight in weights.items())
        return used / (math.fsum(weights.values()) + 4)

    def expected(self, word: str, holding: int, sentences: int) -> float:
        """Of an item's `sentences`, how many would hold the word if they were like the other items'."""
        share = self._sampled / self._sentences
        others = max(self._holding[word] - holding * share, 0)
        return (others + 1) * sentences / ((self._sentences - sentences) * share + 1)


def merits(
    sentences: Sequence[dict[str, Any]], vectors: np.ndarray, title: str, usage: Usage
) -> dict[int, list[float]]:
    """For each stance, the merit of each sentence. The arguments are those of `ItemIndexer`."""
    reason, praise, complaint, level = (
        np.array([row[name] for row in sentences], float) for name in ("reason", "praise", "complaint", "level")
    )
    typicality = (vectors * (vectors.sum(0) - vectors)).sum(1) / (len(vectors) + 2)
    lengths = np.array([len(row["terms"].encode()) for row in sentences]).clip(1, _FULL)
    merit = _REASON * reason + _TYPICAL * typicality + _LENGTH * np.log2(lengths / _FULL)
    kindness = np.subtract(*special.logit(np.clip([praise, complaint], 1 - _SUREST, _SUREST)))
    named = set(words_in(title))
    held, users = [set(words_in(row["terms"])) - named for row in sentences], collections.defaultdict(set)
    for row, own in zip(sentences, held, strict=True):
        for word in own:
            users[word].add(row["reviewer"])
    merit -= _LONE * np.array([any(len(users[word]) == 1 and usage.is_lone(word) for word in own) for own in held])
    reviewers = len({row["reviewer"] for row in sentences})
    shares = {word: (len(own) - 1) / (reviewers + 3) for word, own in users.items()}
    merit += _SHARED * np.array([usage.familiarity(own, shares) for own in held]).clip(0, _MOST_SHARED)
    telling = _telling(held, users, usage)
    return {
        stance: (
            merit + _TELLING[stance] * telling + stance * (_CERTAIN * kindness + _RATED[stance] * (level - 0.5))
        ).tolist()
        for stance in (PRAISE, COMPLAINT)
    }


def _telling(held: list[set[str]], users: dict[str, set[int]], usage: Usage) -> np.ndarray:
    """By how much more often the item's other reviewers use a sentence's two most telling words than is usual.

    `held` has each sentence's words but the item's own name, and `users` each word's reviewers. Stock praise has no
    such word, and nor has what one reviewer alone says.
    """
    holding = collections.Counter(word for own in held for word in own)
    keyness = {
        word: math.log(max((len(own) - 1) / (usage.expected(word, holding[word], len(held)) + 1), 1))
        for word, own in users.items()
    }
    ranked = (sorted([0, 0, *map(keyness.__getitem__, own)]) for own in held)
    return np.minimum([own[-1] + own[-2] / 2 for own in ranked], _MOST_TELLING)
