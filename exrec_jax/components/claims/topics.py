"""Groups the names of aspects into topics by their meaning, and finds the other words that point to a topic."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from exrec_jax.components.claims import meaning
from exrec_jax.components.claims.claims import SAFETY, WHOLE
from exrec_jax.components.claims.meaning import NEAR, RELATED, SAME, Embed, between_spaces, centred, folded, nearest
from exrec_jax.components.claims.names import Names, even_sample

# The commonest names and other words. A name's topic is that of the opinions in which the reader marks it. A word
# `hints` at its topic unmarked too, as "filthy" does at cleanliness. A `general` topic is judged for many items.
WORDS = pa.schema(
    {"word": pa.string(), "topic": pa.string(), **dict.fromkeys(("is_name", "hints", "general"), pa.bool_())}
)
_MOST_NAMES, _MOST_WORDS = 3000, 3000
# How alike a name and a topic must be; how much of that is the likeness of their sentences; and what it loses for
# each doubling of the reviews that judge both, as reviewers do with "aroma" and "taste" and not with two words for one.
_ONE_TOPIC, _CONTEXT, _APART = 0.57, 0.5, 0.15
# What a name gains from ending in the topic's, as "hotel staff" does.
_ENDING = 0.25
# How alike two topics must be to be joined; what that gains from each halving of the reviews that judge both; and
# their share of chance from which it gains. Only the commonest are compared, with some uses each.
_TWO_NAMES, _SHUNNED, _TWINS, _MOST_JOINED, _WELL_USED = 0.67, 0.4, 0.75, 80, 8
# Of the opinions that hold a name, the reader marks it in under the first share if it is a filler or the item itself,
# and in over the second if it seldom means anything else.
_FILLER, _TELLING = 0.13, 0.3
# A word hints at a topic from this cosine with its name, if the sentences that hold the word have this one, and
# their log odds of being praise are this far from the usual.
_HINTS, _SPEAKS_OF, _TAKES_A_SIDE = 0.72, 0.2, 0.9
# A rare name is often a slip of the reader's, but in a shop with fewer uses of names than this it is all there is.
_USES_OF_A_SMALL_SHOP = 400


@dataclasses.dataclass(frozen=True, eq=False)
class Topics:
    """`vectors` are those of `words`, less `centre`.

    A new name becomes a topic from `least_uses`, which is None if the shop gave its own topics. `capitalised` says
    that a capital marks no proper name in these reviews.
    """

    words: pa.Table
    vectors: np.ndarray
    centre: np.ndarray
    least_uses: int | None
    capitalised: bool

    @classmethod
    def fit(cls, sentences: pa.Table, contexts: np.ndarray, language: str, given: Sequence[str], embed: Embed) -> Self:
        """`contexts` are the sentences' centred vectors. Topics are named in `language` where the reviews allow."""
        names, listed = Names(sentences), {folded(topic): topic for topic in given}
        common, least_uses = names.commonest(_MOST_NAMES, language), min(1 + names.uses // _USES_OF_A_SMALL_SHOP, 3)
        words = list(dict.fromkeys([*common, *listed, *_common_words(sentences["terms"])]))
        raw = embed([listed.get(word) or names.spelling(word) for word in words])
        vectors, marked = centred(raw, centre := meaning.mean_of(raw)), names.marked_shares(common)
        topics = _grouped(names, common, vectors[: len(common)], contexts, marked, least_uses)
        topics = _joined(topics, names, common, vectors, contexts, marked)
        if listed:
            topics = _renamed(topics, vectors, {topic: words.index(word) for word, topic in listed.items()})
        topic_of = {name: topic for name, topic in zip(common, topics, strict=True) if topic is not None} | listed
        general = {*listed.values(), *(topic for topic in set(topics) if topic and names.is_general(folded(topic)))}
        labels = {topic: words.index(folded(topic)) for topic in sorted(general - {SAFETY})}
        hints = _hints(words, vectors, labels, sentences, contexts, lambda texts: centred(embed(texts), centre))
        telling = (name for name, topic in topic_of.items() if topic and marked.get(name, 1) >= _TELLING)
        hints |= {name: topic_of[name] for name in telling if topic_of[name] in general or least_uses == 1}
        rows = [
            {"word": word, "topic": topic, "is_name": bool(topic_of.get(word)), "hints": word in hints}
            | {"general": topic in general}
            for word in words
            for topic in [topic_of.get(word) or hints.get(word, topic_of.get(word))]
        ]
        table = pa.Table.from_pylist(rows, WORDS)
        return cls(table, vectors.astype(np.float16), centre, None if listed else least_uses, names.capitalised)

    def within(self, terms: pa.ChunkedArray) -> Self | None:
        """Forgets each word that no sentence holds any longer. Returns None if a topic is named by one."""
        used = pc.unique(pc.list_flatten(pc.split_pattern(terms, " ")))
        held = pc.is_in(self.words["word"], used).to_numpy().copy()
        words, text = list(self.rows), "\n".join(terms.to_pylist())
        labels = {folded(topic) for topic in self.of_name.values()}
        for row in np.flatnonzero(~held):
            held[row] = between_spaces(words[row]) in text or (words[row] in labels and self.least_uses is None)
            if not held[row] and words[row] in labels:
                return None
        return dataclasses.replace(self, words=self.words.filter(held), vectors=self.vectors[held])

    @functools.cached_property
    def rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words["word"].to_pylist())}

    def _topics_of(self, wanted: pc.Expression) -> dict[str, str]:
        words = self.words.filter(wanted)
        return dict(zip(words["word"].to_pylist(), words["topic"].to_pylist(), strict=True))

    @functools.cached_property
    def of_name(self) -> dict[str, str]:
        return self._topics_of(pc.field("is_name"))

    @functools.cached_property
    def of_hint(self) -> dict[str, str]:
        return self._topics_of(pc.field("hints"))

    @functools.cached_property
    def general(self) -> frozenset[str]:
        return frozenset(self._topics_of(pc.field("general")).values())

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        return self.vectors.astype(np.float32)

    def assign(self, sentences: pa.Table, embed: Embed) -> dict[str, str]:
        """Returns the topic of each name that has one. A name that is new takes that of the nearest known one."""
        names, known = Names(sentences), self._topics_of(pc.field("topic").is_valid())
        new = sorted(name for name in names.rows if name not in known)
        if not new:
            return known
        vectors = centred(embed([names.spelling(name) for name in new]), self.centre)
        targets = {name: topic for name, topic in self.of_name.items() if topic in self.general or self.least_uses == 1}
        found = nearest(vectors, self.matrix[[self.rows[name] for name in targets]], list(targets.values()), _HINTS)
        for name, topic in zip(new, found, strict=True):
            leads = len(names.rows[name]) >= (self.least_uses or np.inf) and names.could_label(name, self.capitalised)
            known[name] = topic or (names.spelling(name) if leads else WHOLE)
        return known


@dataclasses.dataclass(frozen=True, eq=False)
class Shop:
    """What all the reviews teach: the mean sentence vector, the topics, and how the ratings adapt the stances."""

    centre: np.ndarray
    topics: Topics
    adaptation: np.ndarray
    fitted_on: int


def _common_words(terms: pa.ChunkedArray) -> list[str]:
    counts = collections.Counter(
        word for text in terms.take(even_sample(len(terms))).to_pylist() for word in text.split()
    )
    return [word for word, _ in counts.most_common() if word.isalpha() and not meaning.UNSPACED.search(word)][
        :_MOST_WORDS
    ]


def _grouped(
    names: Names,
    common: list[str],
    vectors: np.ndarray,
    sentences: np.ndarray,
    marked: dict[str, float],
    least_uses: int,
) -> list[str | None]:
    """Each name joins the likest of the commoner names that lead a topic, or else leads one itself, or is left out."""
    uses = [names.rows[name] for name in common]
    stems = np.unique([name.removesuffix("s") for name in common], return_inverse=True)[1]
    alike, contexts = np.where(stems[:, None] == stems, 1, vectors @ vectors.T), names.contexts(uses, sentences)
    sureness = np.linalg.norm(contexts, axis=1)
    likeness = alike + _CONTEXT * (contexts @ contexts.T - np.outer(sureness, sureness) * alike)
    likeness = np.where(alike >= SAME, 1 + alike, likeness - _APART * names.lifts(uses))
    # Sentences of one mould are alike whatever they name.
    likeness[alike < RELATED] = 0
    topics: list[str | None] = []
    leaders: list[int] = []
    # An encoder knows little of a rare word, and would take any other rare word for its like.
    general = np.array([names.is_general(name) for name in common])
    least = np.where(general, _ONE_TOPIC, SAME)
    for row, name in enumerate(common):
        ending = np.array([name.endswith(common[leader]) for leader in leaders], bool)
        likeness[row, leaders] += _ENDING * ending * (likeness[row, leaders] > 0)
        enough = np.maximum(least[leaders], 0 if general[row] else NEAR)
        fitting = [leaders[place] for place in np.flatnonzero(likeness[row, leaders] >= enough)]
        if marked[name] < _FILLER:
            topics.append(WHOLE)
        elif fitting:
            topics.append(topics[fitting[likeness[row, fitting].argmax()]])
        elif len(names.rows[name]) < least_uses:
            topics.append(None)
        elif names.could_label(name, names.capitalised):
            leaders.append(row)
            topics.append(names.spelling(name))
        else:
            topics.append(WHOLE)
    return topics


def _joined(
    topics: list[str | None],
    names: Names,
    common: list[str],
    vectors: np.ndarray,
    sentences: np.ndarray,
    marked: dict[str, float],
) -> list[str | None]:
    """Joins topics whose names the encoder takes for different, as it does "nose" and "aroma".

    Reviewers say the same things of both, and whoever uses the one word seldom uses the other.
    """
    rows = collections.defaultdict(set)
    for name, topic in zip(common, topics, strict=True):
        if topic:
            rows[topic].update(names.rows[name])
    labels = [topic for topic in rows if len(rows[topic]) >= _WELL_USED]
    # The one that keeps its name is common, and seldom means anything else: "wifi", rather than "access".
    labels = sorted(labels, key=lambda topic: -len(rows[topic]) * marked[common[topics.index(topic)]])[:_MOST_JOINED]
    uses, own = [sorted(rows[topic]) for topic in labels], vectors[[topics.index(topic) for topic in labels]]
    contexts, company = names.contexts(uses, sentences), names.company(uses)
    likeness = company @ company.T + (own @ own.T + contexts @ contexts.T) / 2 - _SHUNNED * names.lifts(uses, _TWINS)
    joins: dict[str | None, str] = {}
    for row in range(1, len(uses)):
        if likeness[row, likest := likeness[row, :row].argmax()] >= _TWO_NAMES:
            joins[labels[row]] = joins.get(labels[likest], labels[likest])
    return [joins.get(topic, topic) for topic in topics]


def _renamed(topics: list[str | None], vectors: np.ndarray, listed: dict[str, int]) -> list[str | None]:
    """Gives each name the shop's own topic that is near it, or else one related to its group's leader."""
    leaders = {topic: topics.index(topic) for topic in dict.fromkeys(topics)}
    own, labels = vectors[: len(topics)], vectors[list(listed.values())]
    near, related = (nearest(own, labels, list(listed), least) for least in (NEAR, RELATED))
    return [label or (topic and related[leaders[topic]]) or WHOLE for topic, label in zip(topics, near, strict=True)]


def _hints(
    words: list[str],
    vectors: np.ndarray,
    labels: dict[str, int],
    sentences: pa.Table,
    contexts: np.ndarray,
    embed: Embed,
) -> dict[str, str]:
    """Returns the topic of each word that judges it, as "clean" does, and of its opposites. `labels` has their rows."""
    sample = even_sample(len(sentences))
    terms, kind = sentences["terms"].take(sample), pc.greater(sentences["praise"], sentences["complaint"]).to_numpy()
    usual = (kind.sum() + 1) / (len(kind) + 2)

    def judges(row: int, subject: np.ndarray) -> bool:
        """A word of grammar may lie near a topic's name, and so may the item's, but neither takes a side on it."""
        holding = sample[pc.match_substring(terms, between_spaces(words[row])).to_numpy()]
        leaning = special.logit((kind[holding].sum() + 2 * usual) / (len(holding) + 2)) - special.logit(usual)
        return abs(leaning) >= _TAKES_A_SIDE and (contexts[holding[:200]] @ subject).mean() >= _SPEAKS_OF

    near = enumerate(nearest(vectors, vectors[list(labels.values())], list(labels), _HINTS))
    found = {row: name for row, name in near if name and " " not in words[row] and judges(row, vectors[labels[name]])}
    for row, negated in zip(list(found), embed([meaning.negation(words[row]) for row in found]), strict=True):
        opposites = meaning.opposites(vectors @ vectors[row], vectors @ negated).tolist()
        opposites = [other for other in opposites if judges(other, negated)]
        # There are more ways to say that a thing is dirty than that it is clean.
        for other in np.flatnonzero((vectors @ vectors[opposites].T >= RELATED).any(1)).tolist():
            if other not in found and " " not in words[other] and judges(other, negated):
                found[other] = found[row]
    return {words[row]: label for row, label in found.items()}
