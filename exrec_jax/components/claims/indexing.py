"""Turns one item's sentences into opinions: it counts who holds each, and rates every sentence as a reason."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from exrec_jax.components.claims.claims import SAFETY, WHOLE
from exrec_jax.components.claims.meaning import between_spaces, folded, words_in
from exrec_jax.components.claims.merit import Usage, merits
from exrec_jax.components.claims.reading import PASSABLE
from exrec_jax.components.claims.stance import COMPLAINT, DISLIKED, LIKED, PRAISE, is_plain, stances_of
from exrec_jax.components.claims.topics import Topics

Row = dict[str, Any]
# How many reviewers it takes to make a caveat, or a danger.
SEVERAL = 2
# A text of this many bytes of letters is not written twice by chance.
_LONG_TEXT = 72
# The centred cosine from which two sentences make the same point, and from which they report the same danger.
ALIKE, _SAME_DANGER = 0.55, 0.45
_MOST_COMPARED = 2000
# A false warning is grave too, and below this score most reports of a danger are of dirt or noise.
_DANGER = 0.8
# An opinion that defies its rating counts from this score, and is quoted with no one to share it from this `reason`.
_SURE, _PLAINLY_PUT = 0.9, 0.6
# A reviewer's report of a danger outvotes this many of their own kind words for its safety.
_GRAVE = 100
# Praise is out of date if, of this many of the latest reviewers who judge its topic, under a quarter share it.
_LATEST = 5
# What a sentence's score adds to its merit: for each doubling of those who make its point or back its claim, for naming
# a topic, and against the share who dispute it.
_ECHOED, _BACKED, _NAMED, _DISPUTED = 0.25, 0.1, 0.6, 1.5


class Lens(NamedTuple):
    """What the whole shop tells of how to read a sentence. `topic_of` goes by the folded names of aspects."""

    topics: Topics
    topic_of: Mapping[str, str]
    adaptation: np.ndarray


@dataclasses.dataclass
class _Opinion:
    sentence: int
    reviewer: int
    topic: str
    stance: int
    danger: bool = False


def number_reviewers(users: list[str], texts: list[str]) -> list[int]:
    """An anonymous review is a reviewer by itself, and copies of a long text are all its first author's."""
    firsts: dict[str | bytes | int, int] = {}
    numbers = []
    for row, (user, text) in enumerate(zip(users, texts, strict=True)):
        letters = "".join(filter(str.isalpha, text[:2000].casefold())).encode()
        number = firsts.setdefault(user or row, row)
        numbers.append(firsts.setdefault(letters, number) if len(letters) >= _LONG_TEXT else number)
    return numbers


def opinions_in(sentence: Row, lens: Lens, title: str = "", shift: float = 0.0) -> list[tuple[str, int]]:
    """Returns each topic that a row of `READINGS` judges, with the stance."""
    whole = stances_of(sentence["praise"], sentence["complaint"], shift)
    found = []
    for aspect in sentence["aspects"]:
        own = stances_of(aspect["praise"], aspect["complaint"])
        if own and len(whole) > 1:
            own = (PRAISE if aspect["praise"] > aspect["complaint"] else COMPLAINT,)
        name = folded(aspect["name"])
        topic = lens.topic_of.get(name, WHOLE)
        if topic and not _is_title(name, topic, title, lens.topics):
            found += [(topic, stance) for stance in (own if len(whole) > 1 else own and whole)]
    if len(whole) == 1:
        # Beside a named aspect, an unmarked name is not what is judged, as in "the view from the room is fine".
        hints = [word for word in words_in(sentence["terms"]) if word in lens.topics.of_hint]
        hinted = ((word, lens.topics.of_hint[word]) for word in hints if not (found and word in lens.topics.of_name))
        found += [(topic, whole[0]) for word, topic in hinted if not _is_title(word, topic, title, lens.topics)]
    found += [(WHOLE, stance) for stance in whole if all(stance != other for _, other in found)]
    return list(dict.fromkeys(found))


def _is_title(name: str, topic: str, title: str, topics: Topics) -> bool:
    """A long title lists the item's parts too, so a name of a general topic must be a good share of it."""
    return any(
        between_spaces(word) in f" {title} " and (topic not in topics.general or 3 * len(word) >= len(title))
        for word in (name, folded(topic))
    )


class ItemIndexer:
    """`sentences` are an item's rows of `SENTENCES`, each with its `reviewer` and `level`. `vectors` are centred."""

    def __init__(self, sentences: list[Row], vectors: np.ndarray, title: str, lens: Lens, usage: Usage) -> None:
        self._sentences, self._vectors = sentences, vectors
        self._opinions = list(self._read(folded(title), lens))
        self._merits = merits(sentences, vectors, folded(title), usage)

    def _read(self, title: str, lens: Lens) -> Iterator[_Opinion]:
        shifts = (self._vectors @ lens.adaptation).tolist()
        for number, (sentence, shift) in enumerate(zip(self._sentences, shifts, strict=True)):
            found, danger = opinions_in(sentence, lens, title, shift), _reports_danger(sentence)
            found = [(topic, stance) for topic, stance in found if _counts(sentence, stance)]
            if danger:
                found = [each for each in found if each not in ((WHOLE, COMPLAINT), (SAFETY, COMPLAINT))]
                yield _Opinion(number, sentence["reviewer"], SAFETY, COMPLAINT, danger=True)
            yield from (_Opinion(number, sentence["reviewer"], *each) for each in found)

    def rows(self) -> list[Row]:
        """Returns rows of `OPINIONS`, the best first."""
        by_topic = collections.defaultdict(list)
        for opinion in self._opinions:
            by_topic[opinion.topic].append(opinion)
        rows = [row for topic, opinions in by_topic.items() for row in self._claims(topic, opinions)]
        return sorted(rows, key=lambda row: -row["score"])

    def _claims(self, topic: str, opinions: list[_Opinion]) -> Iterator[Row]:
        sides = self._sides(opinions)
        counts = collections.Counter(sides.values())
        contradicted = topic != WHOLE and self._contradicted(opinions, sides)
        for stance in (PRAISE, COMPLAINT):
            own = [opinion for opinion in opinions if opinion.stance == stance]
            own.sort(key=lambda opinion: _readability(self._sentences[opinion.sentence]), reverse=True)
            backers, disputers, counted = counts[stance], counts[-stance], set[int]()
            standing = _BACKED * math.log2(max(backers, 1)) + _NAMED if topic else 0
            standing -= _DISPUTED * disputers / (backers + disputers)
            upheld = [opinion for opinion in own if sides[opinion.reviewer] == stance]
            echoes = dict(
                zip(map(id, upheld), self._echoes(upheld, _SAME_DANGER if topic == SAFETY else ALIKE), strict=True)
            )
            weight = self._weight(upheld, backers, disputers)
            for opinion in own:
                sentence, echo = self._sentences[opinion.sentence], echoes.get(id(opinion), 0)
                shared_by, warns = backers if topic else echo, opinion.danger and echo >= SEVERAL
                score = self._merits[stance][opinion.sentence] + standing
                yield vars(opinion) | {
                    "item": sentence["item"],
                    "backers": backers,
                    "disputers": disputers,
                    "shared_by": shared_by,
                    "weight": weight * shared_by / max(backers, 1),
                    "score": score + _ECHOED * math.log2(max(echo, 1)) * bool(topic),
                    "counted": echo > 0 and opinion.reviewer not in counted,
                    # A reviewer who says both things is quoted only on the side where they are counted.
                    "quotable": echo > 0 and _is_quotable(sentence, stance, backers, shared_by, warns),
                    "contradicted": contradicted and stance == PRAISE,
                    "danger": warns,
                }
                counted.add(opinion.reviewer)

    def _sides(self, opinions: list[_Opinion]) -> dict[int, int]:
        return sides_of(
            (each.reviewer, each.stance * (_GRAVE if each.danger else 1), self._sentences[each.sentence]["level"])
            for each in opinions
        )

    def _contradicted(self, opinions: list[_Opinion], sides: dict[int, int]) -> bool:
        times = {opinion.reviewer: self._sentences[opinion.sentence]["time"] for opinion in opinions}
        latest = sorted((reviewer for reviewer in times if math.isfinite(times[reviewer])), key=times.__getitem__)[
            -_LATEST:
        ]
        outdated = len(latest) == _LATEST and 4 * sum(sides[reviewer] == PRAISE for reviewer in latest) < _LATEST
        return outdated or sum(sides.values()) < 0

    def _echoes(self, opinions: list[_Opinion], least: float) -> list[int]:
        """How many reviewers make each opinion's point, its own included. Of very many, only the best are compared."""
        if len(opinions) < SEVERAL:
            return [1] * len(opinions)
        best = sorted(opinions[:_MOST_COMPARED], key=lambda opinion: opinion.reviewer)
        reviewers = np.array([opinion.reviewer for opinion in best])
        vectors = self._vectors[[opinion.sentence for opinion in best]]
        starts = np.flatnonzero(np.diff(reviewers, prepend=-1))
        counts = np.logical_or.reduceat(vectors @ vectors.T >= least, starts, axis=1).sum(1)
        found = dict(zip(map(id, best), counts.tolist(), strict=True))
        return [max(found.get(id(opinion), 1), 1) for opinion in opinions]

    def _weight(self, opinions: list[_Opinion], backers: int, disputers: int) -> float:
        """A complaint weighs by how many make it, how low they rate the item, and how few answer them."""
        levels = {opinion.reviewer: self._sentences[opinion.sentence]["level"] for opinion in opinions}
        return sum(1.5 - level for level in levels.values()) * backers / (backers + disputers)


def _readability(sentence: Row) -> tuple[bool, float]:
    return sentence["text"] is not None, sentence["reason"]


def _is_quotable(sentence: Row, stance: int, backers: int, shared_by: int, warns: bool) -> bool:
    if warns:
        return sentence["reason"] >= PASSABLE / 2
    # Kind words in an angry review, which nobody else has for it, may be sarcasm.
    if stance == PRAISE and sentence["level"] <= DISLIKED and backers < SEVERAL:
        return False
    # A doubtful opinion counts, but it is shown only if its review's rating bears it out.
    borne_out = (stance == PRAISE) == (sentence["level"] >= LIKED)
    if not (borne_out or is_plain(stance, sentence["praise"], sentence["complaint"])):
        return False
    alone = _defies_rating(sentence, stance) and shared_by < SEVERAL
    return sentence["reason"] >= (_PLAINLY_PUT if alone else PASSABLE)


def _defies_rating(sentence: Row, stance: int) -> bool:
    """A complaint under the top rating, or praise under the bottom one, is more often misread than any other."""
    return sentence["level"] == (1 if stance == COMPLAINT else 0)


def _counts(sentence: Row, stance: int) -> bool:
    return not _defies_rating(sentence, stance) or sentence["praise" if stance == PRAISE else "complaint"] >= _SURE


def _reports_danger(sentence: Row) -> bool:
    return sentence["danger"] >= _DANGER and sentence["complaint"] > sentence["praise"]


def sides_of(votes: Iterable[tuple[int, int, float]]) -> dict[int, int]:
    """Takes reviewers with a stance and their rating's level, and puts each on one side. The rating settles a tie."""
    sums: dict[int, float] = collections.defaultdict(float)
    for reviewer, stance, level in votes:
        sums[reviewer] += stance + (1e-4 if level >= LIKED else -1e-4)
    return {reviewer: PRAISE if total > 0 else COMPLAINT for reviewer, total in sums.items()}
