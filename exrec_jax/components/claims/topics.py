"""Groups the names of aspects into topics by their meaning, and knows which of the shop's words mean nearly the same.

Every cosine here is of vectors less the mean of the corpus's own. Unrelated words then lie near 0 and equal ones at 1,
however narrow the encoder's own range is.
"""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.components.claims.claims import WHOLE
from exrec_jax.components.claims.reading import terms_of

Embed = Callable[[Sequence[str]], np.ndarray]
# The commonest names and other words. `topic` is null for a word that points to none.
WORDS = pa.schema({"word": pa.string(), "topic": pa.string(), "is_name": pa.bool_()})
UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_MOST_NAMES, _MOST_WORDS, _MOST_VETTED, _MOST_SENTENCES = 3000, 3000, 300, 30_000
_LONGEST_LABEL = 32
# The cosines from which two words are forms or translations of one, mean nearly the same, and are related.
SAME, NEAR, _RELATED = 0.85, 0.62, 0.4
# How alike a name and a topic must be, and how much of that is the likeness of the sentences that they stand in.
_ONE_TOPIC, _CONTEXT = 0.55, 0.5
# A name that the reader marks in under this share of the opinions that hold it is a filler, or the item itself.
_LEAST_MARKED = 0.13


def centred(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    moved = vectors.astype(np.float32) - centre
    return moved / np.linalg.norm(moved, axis=-1, keepdims=True).clip(1e-6)


def mean_of(vectors: np.ndarray) -> np.ndarray:
    """Shrunk a little, or the only two vectors of a tiny shop would be opposites."""
    return vectors.sum(0, dtype=np.float32) / (len(vectors) + 1)


@functools.lru_cache(1 << 16)
def folded(name: str) -> str:
    return terms_of(name).strip()


def between_spaces(word: str) -> str:
    """A word as it is found in a sentence's terms."""
    return word if UNSPACED.match(word) else f" {word} "


@dataclasses.dataclass(frozen=True, eq=False)
class Topics:
    """`vectors` are those of `words`, less `centre`. With `fixed`, the shop's own topics are the only ones."""

    words: pa.Table
    vectors: np.ndarray
    centre: np.ndarray
    fixed: bool

    @classmethod
    def fit(cls, sentences: pa.Table, contexts: np.ndarray, language: str, given: Sequence[str], embed: Embed) -> Self:
        """`contexts` are the sentences' centred vectors. Topics are named in `language` where the reviews allow."""
        names = _Names(sentences, language)
        listed = {folded(topic): topic for topic in given}
        words = list(dict.fromkeys([*names.common, *listed, *_common_words(sentences["terms"])]))
        raw = embed([listed.get(word) or names.spelling(word) for word in words])
        centre = mean_of(raw)
        vectors = centred(raw, centre)
        topics = _grouped(names, vectors[: len(names.common)], names.contexts(contexts))
        if listed:
            topics = _renamed(topics, vectors, {topic: words.index(word) for word, topic in listed.items()})
        topic_of = dict(zip(names.common, topics, strict=True)) | listed
        labels = {topic: words.index(folded(topic)) for topic in dict.fromkeys(topic_of.values()) if topic}
        labels = {topic: row for topic, row in labels.items() if listed or len(names._rows[words[row]]) > 4}
        hints = _nearest(vectors, vectors[list(labels.values())], list(labels), 0.72)
        columns = [words, list(map(topic_of.get, words, hints)), [word in topic_of for word in words]]
        return cls(pa.table(columns, schema=WORDS), vectors.astype(np.float16), centre, bool(listed))

    def within(self, terms: pa.ChunkedArray) -> Self | None:
        """Forgets each word that no sentence holds any longer. Returns None if a topic is named by one."""
        used = pc.unique(pc.list_flatten(pc.split_pattern(terms, " ")))
        held = pc.is_in(self.words["word"], used).to_numpy().copy()
        words, text = self.words["word"].to_pylist(), "\n".join(terms.to_pylist())
        for row in np.flatnonzero(~held):
            held[row] = between_spaces(words[row]) in text
        labels = {folded(topic) for topic in self._topics if topic}
        if not self.fixed and any(words[row] in labels for row in np.flatnonzero(~held)):
            return None
        held |= [word in labels for word in words]
        return dataclasses.replace(self, words=self.words.filter(held), vectors=self.vectors[held])

    @functools.cached_property
    def _topics(self) -> list[str | None]:
        return self.words["topic"].to_pylist()

    @functools.cached_property
    def rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words["word"].to_pylist())}

    @functools.cached_property
    def of_name(self) -> dict[str, str]:
        return {row["word"]: row["topic"] for row in self.words.to_pylist() if row["is_name"]}

    @functools.cached_property
    def of_word(self) -> dict[str, str]:
        """The topic that a word points to, as "filthy" may to cleanliness."""
        return {word: topic for word, topic in zip(self.rows, self._topics, strict=True) if topic}

    @functools.cached_property
    def _matrix(self) -> np.ndarray:
        return self.vectors.astype(np.float32)

    def cosines(self, vector: np.ndarray) -> np.ndarray:
        """Of a centred vector with each of `words`."""
        return self._matrix @ vector.astype(np.float32)

    def assign(self, spellings: Iterable[str], embed: Embed) -> dict[str, str]:
        """Returns the topic of each folded name. A rare one takes that of the nearest common name, or is left out."""
        rare = sorted({spelling for spelling in spellings if folded(spelling) not in self.of_name})
        known = self._matrix[[self.rows[name] for name in self.of_name]]
        found = _nearest(centred(embed(rare), self.centre), known, list(self.of_name.values()), NEAR) if rare else []
        return {
            folded(name): topic for name, topic in zip(rare, found, strict=True) if topic is not None
        } | self.of_name


@dataclasses.dataclass(frozen=True, eq=False)
class Shop:
    """What all the reviews teach: the mean sentence vector, the topics, and how the ratings adapt the stances."""

    centre: np.ndarray
    topics: Topics
    adaptation: np.ndarray
    fitted_on: int


def _nearest(vectors: np.ndarray, others: np.ndarray, labels: list[str], least: float) -> list[str | None]:
    found: list[str | None] = []
    if not labels:
        return [None] * len(vectors)
    for part in np.array_split(vectors, 1 + len(vectors) // 2048):
        cosines = part @ others.T
        found += [
            labels[best] if row[best] >= least else None for row, best in zip(cosines, cosines.argmax(1), strict=True)
        ]
    return found


def _common_words(terms: pa.ChunkedArray) -> list[str]:
    counts = collections.Counter(word for text in _sample(terms).to_pylist() for word in text.split())
    return [word for word, _ in counts.most_common() if word.isalpha() and not UNSPACED.search(word)][:_MOST_WORDS]


def _sample(rows: pa.ChunkedArray) -> pa.ChunkedArray:
    return rows.take(np.arange(0, len(rows), 1 + len(rows) // _MOST_SENTENCES))


def could_label(spelling: str) -> bool:
    return len(spelling.encode()) <= _LONGEST_LABEL and all(
        word[0].isalpha() or word[-1].isalpha() for word in spelling.split()
    )


class _Names:
    """How the reviews use each name. `common` are the commonest, folded, with those of the shop's language first."""

    def __init__(self, sentences: pa.Table, language: str) -> None:
        self._terms = sentences["terms"]
        self._rows: dict[str, list[int]] = collections.defaultdict(list)
        self._spellings: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        aspects = sentences["aspects"].combine_chunks()
        shown, native = sentences["text"].is_valid().to_numpy(), pc.equal(sentences["language"], language).to_numpy()
        rows, spellings = pc.list_parent_indices(aspects).to_pylist(), aspects.flatten().field("name").to_pylist()
        for row, spelling in zip(rows, spellings, strict=True):
            # What may not be shown may be a person's name.
            if shown[row] and folded(spelling):
                self._rows[folded(spelling)].append(row)
                self._spellings[folded(spelling)][spelling] += 1
        commonest = sorted(self._rows, key=lambda name: (-len(self._rows[name]), name))[:_MOST_NAMES]
        self.common = sorted(commonest, key=lambda name: -native[self._rows[name]].sum())
        self._capitalises = np.mean([self.spelling(name).istitle() for name in self.common[:50] or [""]]) > 0.5

    def spelling(self, name: str) -> str:
        return self._spellings[name].most_common(1)[0][0] if name in self._spellings else name

    def is_proper(self, name: str) -> bool:
        """Whether it is spelt as the name of a product or a place is, in a language where that tells."""
        return not self._capitalises and self.spelling(name).istitle()

    def fillers(self) -> set[str]:
        terms = _sample(self._terms)
        marked = collections.Counter[str]()
        for name, rows in self._rows.items():
            for word in {name, *name.split()}:
                marked[word] += len(rows)
        vetted = self.common[:_MOST_VETTED]
        held = (pc.sum(pc.match_substring(terms, between_spaces(name))).as_py() for name in vetted)
        scale = len(self._terms) / max(len(terms), 1)
        return {
            name for name, count in zip(vetted, held, strict=True) if marked[name] + 2 < _LEAST_MARKED * count * scale
        }

    def contexts(self, vectors: np.ndarray) -> np.ndarray:
        """The direction of each common name's sentences, which is shorter for a name that has few."""
        rows = [self._rows[name][:: 1 + len(self._rows[name]) // 200] for name in self.common]
        counts = np.array([len(own) for own in rows])[:, None]
        sums = np.array([vectors[own].sum(0, dtype=np.float32) for own in rows]).reshape(len(rows), vectors.shape[1])
        return centred(sums, np.float32(0)) * counts / (counts + 2)


def _grouped(names: _Names, vectors: np.ndarray, contexts: np.ndarray) -> list[str]:
    """Each name joins the likest of the commoner names that lead a topic, or else leads one itself."""
    fillers, words = names.fillers(), vectors @ vectors.T
    sureness = _CONTEXT * np.outer(*[np.linalg.norm(contexts, axis=1)] * 2)
    likeness = np.maximum((1 - sureness) * words + _CONTEXT * contexts @ contexts.T, words * (words >= SAME))
    topics: list[str] = []
    leaders: list[int] = []
    for row, name in enumerate(names.common):
        best = leaders[likeness[row, leaders].argmax()] if leaders else None
        if name in fillers:
            topics.append(WHOLE)
        elif best is not None and likeness[row, best] >= _ONE_TOPIC:
            topics.append(topics[best])
        elif names.is_proper(name) or not could_label(names.spelling(name)):
            topics.append(WHOLE)
        else:
            leaders.append(row)
            topics.append(names.spelling(name))
    return topics


def _renamed(topics: list[str], vectors: np.ndarray, listed: dict[str, int]) -> list[str]:
    """Gives each name the shop's own topic that is near it, or else one related to its group's leader."""
    leaders = {topic: topics.index(topic) for topic in dict.fromkeys(topics)}
    near, related = (
        _nearest(vectors[: len(topics)], vectors[list(listed.values())], list(listed), least)
        for least in (NEAR, _RELATED)
    )
    return [own or (topic and related[leaders[topic]]) or WHOLE for topic, own in zip(topics, near, strict=True)]
