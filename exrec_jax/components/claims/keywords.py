"""Finds the opinions that are about a keyword or a phrase, by its words and by its meaning."""

import functools
import itertools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from exrec_jax.components.claims.claims import Claims
from exrec_jax.components.claims.meaning import SAME, UNSPACED, between_spaces, centred, folded, negation, opposites
from exrec_jax.components.claims.topics import Shop
from exrec_jax.text.lexicon import stem
from exrec_jax.text.tagging import tag

# The centred cosine from which a sentence is about a phrase whose words it lacks, and one that has only their
# synonyms; and that from which a word is a synonym.
_MEANS_IT, _BEARS_ON_IT, _SYNONYM = 0.42, 0.2, 0.6
# Such a sentence also needs this cosine with each word of the phrase.
_MEETS_A_WORD = 0.34
# A sentence that is excused from saying "quality" needs this cosine with that word or, as a complaint, its negation.
_QUALITY, _IMPLIES_IT = "quality", 0.14
# How many other words may stand among a phrase's, as in "the room was always very quiet".
_MOST_BETWEEN = 3
_MOST_SYNONYMS, _MOST_PLACES, _ROWS_AT_ONCE = 16, 3, 8192
_GRAMMAR = "PDHITWS&!,'"


class Keywords(NamedTuple):
    """`topic` is the one that they name, if any, and each of `words` matches one that must be met, or a synonym.

    `vectors` has the whole phrase first, and then its words if there are several.
    """

    text: str
    topic: str | None
    words: tuple[re.Pattern[str], ...]
    vectors: np.ndarray


class KeywordFinder:
    """Without a `shop`, keywords are found by their spelling alone, and nothing is embedded."""

    def __init__(self, claims: Claims, shop: Shop | None, embed: Callable[[list[str]], np.ndarray]) -> None:
        self._claims, self._shop = claims, shop
        self._embed = functools.lru_cache(4096)(lambda text: embed([text])[0])
        self._labels = {_stems(topic): topic for topic in pc.unique(claims.opinions["topic"]).to_pylist() if topic}
        self._vocabulary = list(shop.topics.rows) if shop else []
        self.understand = functools.lru_cache(1024)(self._understand)

    def _understand(self, keywords: tuple[str, ...]) -> Keywords:
        text = " ".join(keywords)
        tokens = folded(text).split()
        words = [word for word, letter in zip(tokens, tag(tokens), strict=True) if letter not in _GRAMMAR] or tokens
        topic = self._labels.get(_stems(text))
        if self._shop is None or not words:
            return Keywords(text, topic, tuple(_pattern([word, stem(word)]) for word in words), np.empty((0, 0)))
        vectors = np.array([self._vector(each) for each in [folded(text), *words * (len(words) > 1)]])
        same = (self._labels.get(_stems(word)) for word in self._like(vectors[0], SAME))
        topic = topic or next(filter(None, same), None)
        if topic is None:
            words = [word for word in words if not self._means_quality(word)] or words
        patterns = (_pattern([word, *self._like(self._vector(word), _SYNONYM), *self._unlike(word)]) for word in words)
        return Keywords(text, topic, tuple(patterns), vectors)

    def _vector(self, text: str) -> np.ndarray:
        assert self._shop is not None
        topics = self._shop.topics
        if text in topics.rows:
            return topics.matrix[topics.rows[text]]
        return centred(self._embed(text), topics.centre)

    def _means_quality(self, word: str) -> bool:
        """Every opinion is of a quality, so such a word, in any language, need not be met: "it is well built"."""
        return bool(self._vector(word) @ self._vector(_QUALITY) >= SAME)

    def _like(self, vector: np.ndarray, least: float) -> list[str]:
        assert self._shop is not None
        cosines = self._shop.topics.matrix @ vector
        near = np.flatnonzero(cosines >= least)
        return [self._vocabulary[row] for row in near[np.argsort(-cosines[near])[:_MOST_SYNONYMS]]]

    def _unlike(self, word: str) -> list[str]:
        assert self._shop is not None
        like, negated = (self._shop.topics.matrix @ self._vector(each) for each in (word, negation(word)))
        return [self._vocabulary[row] for row in opposites(like, negated)[:_MOST_SYNONYMS]]

    def relevance(self, keywords: Keywords, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """For some rows of the sentences: whether each is about the keywords, and its cosine with them."""
        sentences = self._claims.sentences[rows]
        holds = np.full(len(sentences), bool(keywords.words))
        for word in keywords.words:
            holds &= pc.match_substring_regex(sentences["terms"], word.pattern).to_numpy()
        if len(keywords.words) > 1:
            holds[holds] = [_together(terms, keywords.words) for terms in sentences["terms"].filter(holds).to_pylist()]
        if not len(keywords.vectors):
            return holds, np.zeros(len(sentences))
        cosines = self._cosines(keywords.vectors, rows)
        # A word's synonyms are only guessed, so a sentence that lacks the word itself must bear on the keywords too.
        doubtful = holds & (cosines[:, 0] < _BEARS_ON_IT)
        if len(keywords.vectors) > 1 + len(keywords.words):
            verdicts = np.array([self._vector(_QUALITY), self._vector(negation(_QUALITY))])
            doubtful |= holds & (self._cosines(verdicts, rows).max(1) < _IMPLIES_IT)
        own = [_pattern([word]) for word in folded(keywords.text).split()]
        terms = sentences["terms"].filter(doubtful).to_pylist()
        holds[doubtful] = [all(word.search(text) for word in own) for text in terms]
        # A clean room is near to "quiet room", but not to "quiet".
        means = (cosines[:, 0] >= _MEANS_IT) & (cosines[:, 0] >= cosines.max(1)) & (cosines.min(1) >= _MEETS_A_WORD)
        return holds | means, cosines[:, 0] + holds / 4

    def _cosines(self, asked: np.ndarray, rows: slice) -> np.ndarray:
        """As with centred sentence vectors, without making those."""
        assert self._shop is not None
        vectors, centre = self._claims.vectors[rows], self._shop.centre
        parts, columns = np.array_split(vectors, 1 + len(vectors) // _ROWS_AT_ONCE), np.vstack([asked, centre]).T
        products = np.concatenate([part.astype(np.float32) @ columns for part in parts])
        lengths = np.sqrt((1 - 2 * products[:, -1:] + centre @ centre).clip(1e-6))
        return (products[:, :-1] - asked @ centre) / lengths

    def stance_in(self, keywords: Keywords, sentence: dict, stances: set[int]) -> int:
        """Returns a relevant sentence's stance on the keywords, or 0. `stances` are all that it takes."""
        aspects = sentence["aspects"] or []
        named = [each for each in aspects if any(word.search(f" {folded(each['name'])} ") for word in keywords.words)]
        if len(stances) > 1:
            stances = {1 if each["praise"] > each["complaint"] else -1 for each in named}
        elif (
            aspects
            and not named
            and not (len(keywords.words) > 1 and between_spaces(folded(keywords.text)) in sentence["terms"])
            and self._shop
            and any(map(self._shop.topics.of_name.get, _found(keywords, sentence["terms"])))
        ):
            # It names the thing, and judges another: "the view from the room is fine". A phrase such as "quiet room"
            # holds its own judgement.
            return 0
        return min(stances) if len(stances) == 1 else 0


def _stems(text: str) -> str:
    return " ".join(map(stem, folded(text).split()))


def _pattern(words: list[str]) -> re.Pattern[str]:
    """Matches any of the words in a sentence's terms, and the first also with or without an ending of the plural."""
    first = words[0].removesuffix("s") if len(words[0]) > 3 else words[0]
    spelt = [re.escape(word) if UNSPACED.match(word) else f" {re.escape(word)} " for word in words]
    return re.compile("|".join([*spelt, f" {re.escape(first)}(?:e?s)? "]).replace("\\ ", " "))


def _found(keywords: Keywords, terms: str) -> list[str]:
    return [found[0].strip() for word in keywords.words if (found := word.search(terms))]


def _together(terms: str, words: tuple[re.Pattern[str], ...]) -> bool:
    """Whether each of a phrase's words is met by a word of its own, and all stand close."""
    places = [[found.start() for found in itertools.islice(word.finditer(terms), _MOST_PLACES)] for word in words[:4]]
    return any(
        len(set(starts)) == len(starts) and terms.count(" ", min(starts), max(starts)) < len(words) + _MOST_BETWEEN
        for starts in itertools.product(*places)
    )
