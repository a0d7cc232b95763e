"""Chooses, for one request, the claim to make and the sentence to make it in."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.components.claims.claims import NO_ASPECT, Claims
from exrec_jax.components.claims.keywords import mentions, relevance
from exrec_jax.components.claims.stance import COMPLAINT, PRAISE

MAX_EVIDENCE = 3
# How many reviewers must share a complaint for it to be a caveat.
SEVERAL = 2
# In units of score: how far below the best a user's interest may reach, and its weight for a plain sentence.
_REACH, _INTEREST = 2.2, 3.2
# Unless keywords ask for it, silence is better than a sentence that is not plain and has less score than this.
_LEAST_SCORE = {PRAISE: 0.5, COMPLAINT: -1.4}
# What a stance gains from a rating that leans its way, and a claim from having been worded by the writer.
_LEANING, _WRITTEN = 2.0, 1.0
# Another reviewer's sentence is evidence if it makes the same claim and its vector is this near, but is no copy.
_ALIKE, _COPIED = 0.45, 0.97
# A vector does not tell which side a comparison favours, so a comparison backs no other sentence.
_COMPARES = re.compile(r"\b(?:than|compared?|prefer|versus|vs)\b", re.IGNORECASE)


class ClaimQuery(NamedTuple):
    """What to find a claim for. `level` is the rating, from 0 to 1, and decides between `stances`."""

    user: str
    item: str
    stances: tuple[int, ...]
    level: float
    keywords: tuple[str, ...] = ()


class Reason(NamedTuple):
    sentence: str
    quote: bool
    evidence: list[str]
    aspect: str
    stance: int
    backers: int
    disputers: int

    @classmethod
    def of(cls, row: dict[str, Any], sentence: str, evidence: list[str]) -> "Reason":
        """`row` is one of the claim's."""
        return cls(sentence, sentence in evidence, evidence, *(row[name] for name in cls._fields[3:]))


def _numbered(column: pa.ChunkedArray) -> tuple[np.ndarray, dict[str, int]]:
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.indices.to_numpy(), {name: number for number, name in enumerate(encoded.dictionary.to_pylist())}


class ClaimChooser:
    """`embed_keywords` must give vectors in the space of the claims'."""

    def __init__(self, claims: Claims, embed_keywords: Callable[[str], np.ndarray]) -> None:
        self._claims, self._quotes = claims, claims.quotes.combine_chunks()
        self._embed = functools.lru_cache(4096)(embed_keywords)
        self._stance, self._score, self._backers, self._vector, self._plain = (
            self._quotes[name].to_numpy() for name in ("stance", "score", "backers", "vector", "plain")
        )
        self._written = self._quotes["written"].is_valid().to_numpy()
        (self._author, self._user_numbers), (self._topic, self._topic_numbers) = (
            _numbered(self._quotes[name]) for name in ("user", "topic")
        )
        self._interests = functools.lru_cache(1024)(self._interests_of)
        least = np.where(self._stance == PRAISE, _LEAST_SCORE[PRAISE], _LEAST_SCORE[COMPLAINT])
        self._worthy = self._plain | (self._score >= least)
        self.praised_for = functools.lru_cache(64)(self._praised_for)

    def choose(self, query: ClaimQuery, may_quote: bool = True) -> Reason | None:
        """Returns the best of the other reviewers' claims that meets the query."""
        user, item, stances, level, keywords = query
        rows = self._rows(item)
        eligible = self._showable(rows, user) & (may_quote | self._written[rows])
        eligible &= (self._stance[rows] == stances[0]) | (self._stance[rows] == stances[-1])
        score = self._score[rows] + _LEANING * (level - 0.5) * self._stance[rows] + _WRITTEN * self._written[rows]
        if not keywords:
            eligible &= self._worthy[rows]
        elif eligible.any():
            about = self._relevance(rows, keywords)
            eligible, score = eligible & (about > 0), score + about
        if not eligible.any():
            return None
        eligible &= score >= score[eligible].max() - _REACH
        if not keywords:
            interests = self._interests(user)
            score += _INTEREST * self._plain[rows] * [interests.get(topic, 0) for topic in self._topic[rows].tolist()]
        reason = self._reason(rows, int(np.argmax(np.where(eligible, score, -np.inf))), user, keywords)
        return reason if may_quote or not reason.quote else None

    def caveat(self, user: str, item: str, shown: str) -> str | None:
        """A sentence for the complaint that most reviewers share, and another than `shown` if there is one."""
        rows = self._rows(item)
        backers = self._backers[rows] * (
            self._showable(rows, user) & self._plain[rows] & (self._stance[rows] == COMPLAINT)
        )
        if backers.max(initial=0) < SEVERAL:
            return None
        texts = self._quotes["text"].take(rows.start + np.flatnonzero(backers == backers.max())).to_pylist()
        return next((text for text in texts if text != shown), shown)

    def summary(self, item: str) -> list[Reason]:
        """Each claim about the item, the best backed first."""
        rows, firsts = self._rows(item), dict[tuple[str, int], int]()
        for place, claim in enumerate(zip(self._column("topic", rows), self._stance[rows].tolist(), strict=True)):
            if claim[0] != NO_ASPECT:
                firsts.setdefault(claim, place)
        return sorted((self._reason(rows, place, "", ()) for place in firsts.values()), key=lambda r: -r.backers)

    def sentences(self, user: str, item: str) -> list[dict[str, Any]]:
        """The rows of the item's claims that this user may be shown, best first."""
        rows = self._rows(item)
        return self._quotes[rows].filter(self._showable(rows, user)).to_pylist()

    def _praised_for(self, keywords: tuple[str, ...]) -> frozenset[str]:
        """The items that more reviewers praise than fault for this."""
        rows = slice(0, len(self._quotes))
        upheld = (self._stance == PRAISE) & (self._backers > self._quotes["disputers"].to_numpy())
        praised = upheld & (self._relevance(rows, keywords) > 0)
        return frozenset(pc.unique(self._quotes["item"].filter(praised)).to_pylist())

    def _rows(self, item: str) -> slice:
        return self._claims.rows_of_item.get(item, slice(0, 0))

    def _column(self, name: str, rows: slice) -> list[Any]:
        return self._quotes[name][rows].to_pylist()

    def _showable(self, rows: slice, user: str) -> np.ndarray:
        """A user is never shown their own words as another's opinion."""
        return self._author[rows] != (self._user_numbers.get(user, -1) if user else -1)

    def _relevance(self, rows: slice, keywords: Sequence[str]) -> np.ndarray:
        asked, places = self._embed(" ".join(keywords)).astype(np.float32), self._vector[rows]
        parts = np.array_split(places, 1 + len(places) // 8192)
        cosines = np.concatenate([np.einsum("nd,d->n", self._claims.vectors[part], asked) for part in parts])
        return relevance(keywords, self._quotes["terms"][rows], self._quotes["topic"][rows], cosines)

    def _interests_of(self, user: str) -> dict[int, float]:
        """From 0 to 1: near 1 for a topic that the user has written about often, and as often as any."""
        own = self._claims.interests[self._claims.rows_of_user.get(user, slice(0, 0))]
        times = own["reviews"].to_numpy()
        interests = np.sqrt(times / times.max(initial=1)) * times / (times + 3)
        topics = (self._topic_numbers.get(topic, -1) for topic in own["topic"].to_pylist())
        return dict(zip(topics, interests.tolist(), strict=True))

    def _reason(self, rows: slice, place: int, user: str, keywords: Sequence[str]) -> Reason:
        chosen = self._quotes.slice(rows.start + place, 1).to_pylist()[0]
        claim = (self._topic[rows] == self._topic[rows][place]) & (self._stance[rows] == chosen["stance"])
        allowed = self._showable(rows, user)
        # The writer may have left out the very thing that was asked for, or have rested on the user's own words.
        if chosen["written"] and mentions(chosen["written"], keywords) and allowed[claim & self._written[rows]].all():
            backing = self._quotes["text"][rows].filter(claim & self._written[rows]).to_pylist()
            return Reason.of(chosen, chosen["written"], backing[:MAX_EVIDENCE])
        fellows, vectors = rows.start + np.flatnonzero(claim & allowed & self._plain[rows]), self._claims.vectors
        cosines = np.einsum("nd,d->n", vectors[self._vector[fellows]], vectors[chosen["vector"]].astype(np.float32))
        alike = (cosines >= _ALIKE) & (cosines < _COPIED)
        best = fellows[alike][
            np.argsort(-(cosines + self._score[fellows] / 10)[alike], kind="stable")[: 3 * MAX_EVIDENCE]
        ]
        by_reviewer: dict[str, str] = {}
        others = self._quotes.select(["user", "text"]).take(best).to_pylist()
        for row in (chosen, *(row for row in others if not _COMPARES.search(row["text"]))):
            by_reviewer.setdefault(row["user"] or row["text"], row["text"])
        return Reason.of(chosen, chosen["text"], list(dict.fromkeys(by_reviewer.values()))[:MAX_EVIDENCE])
