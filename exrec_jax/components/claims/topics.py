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
# How alike a name and a topic must be, and how much of that is the likeness of their sentences.
_ONE_TOPIC, _CONTEXT = 0.57, 0.65
# Two words for one thing stand in one review at under this share of chance, unlike "aroma" and "taste". Likeness loses
# so much for each doubling of that.
_TWINS, _APART = 0.75, 0.3
# What a name gains from ending in the topic's, as "hotel staff" does.
_ENDING = 0.25
# How alike two topics must be to be joined. Only the commonest are compared, with some uses each.
_TWO_NAMES, _MOST_JOINED, _WELL_USED = 0.67, 80, 8
# Of the opinions that hold a name, the reader marks it in under the first share if it is a filler or the item itself,
# and in over the second if it seldom means anything else.
_FILLER, _TELLING = 0.13, 0.3
# A new name joins a topic from this cosine with one of its names.
_JOINS = 0.72
# A word hints at a topic whose name begins with the same letters, if the sentences that hold the word have this cosine
# with the name, and their log odds of being praise are this far from the usual.
_ROOT, _SPEAKS_OF, _TAKES_A_SIDE = 4, 0.2, 0.9
# Its opposites hint at the topic too, unless they are over this many times as common.
_MOST_OPPOSED = 4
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
        # "Awesomeness" names no aspect: it judges the whole item.
        bare = meaning.VERDICTS if common else ()
        verdicts = nearest(vectors[: len(common)], centred(embed(bare), centre), bare, NEAR)
        marked |= {name: 0.0 for name, verdict in zip(common, verdicts, strict=True) if verdict}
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
        found = nearest(vectors, self.matrix[[self.rows[name] for name in targets]], list(targets.values()), _JOINS)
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
    likeness = np.where(alike >= SAME, 1 + alike, likeness - _APART * names.lifts(uses, _TWINS).clip(-0.4))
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
    lifts = names.lifts(uses, _TWINS)
    likeness = (company @ company.T + (own @ own.T + contexts @ contexts.T) / 2 - _APART * lifts) * (lifts < 0)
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

    @functools.cache
    def holding(row: int) -> np.ndarray:
        return sample[pc.match_substring(terms, between_spaces(words[row])).to_numpy()]

    def side(row: int, subject: np.ndarray) -> int:
        """A word of grammar may lie near a topic's name, and so may the item's, but neither takes a side on it."""
        rows = holding(row)
        leaning = special.logit((kind[rows].sum() + 2 * usual) / (len(rows) + 2)) - special.logit(usual)
        judges = abs(leaning) >= _TAKES_A_SIDE and (contexts[rows[:200]] @ subject).mean() >= _SPEAKS_OF
        return int(np.sign(leaning)) * judges

    def kin(row: int) -> str | None:
        """The encoder takes "tasty" for "meat", so only a word with the topic's own root may be less than the same.

        A phrase has no root: "guitarist" says nothing of "guitar picks". Of "cleanliness" and "cleaning", the commoner
        name takes "clean".
        """
        rooted = (name for name, own in labels.items() if words[own][:_ROOT] == words[row][:_ROOT])
        related = (name for name in rooted if " " not in words[labels[name]])
        near = (name for name in related if vectors[labels[name]] @ vectors[row] >= RELATED)
        return min(near, key=labels.__getitem__, default=None)

    same = nearest(vectors, vectors[list(labels.values())], list(labels), SAME)
    near = ((row, kin(row) or name) for row, name in enumerate(same))
    seeds = {row: name for row, name in near if name and " " not in words[row] and side(row, vectors[labels[name]])}
    found = dict(seeds)
    for row, negated in zip(seeds, embed([meaning.negation(words[row]) for row in seeds]), strict=True):
        against = -side(row, vectors[labels[seeds[row]]])
        opposites = meaning.opposites(vectors @ vectors[row], vectors @ negated).tolist()
        opposites = [other for other in opposites if side(other, negated) == against]
        # There are more ways to say that a thing is dirty than that it is clean.
        related = np.flatnonzero((vectors @ vectors[opposites].T >= RELATED).any(1)).tolist()
        others = [other for other in related if " " not in words[other] and side(other, negated) == against]
        # A rare word's "opposites" are every word of blame.
        if sum(len(holding(other)) for other in others) <= _MOST_OPPOSED * len(holding(row)):
            found = dict.fromkeys(others, seeds[row]) | found
    return {words[row]: label for row, label in found.items()}
