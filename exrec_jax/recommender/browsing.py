"""Looks into a run for its owner: users and items by name, and a user's history."""

import dataclasses
import random
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz import process
from rapidfuzz.distance import OSA

from exrec_jax.components.claims.index import ReviewIndex
from exrec_jax.components.ids import IdMaps
from exrec_jax.components.ranking.ranker import Ranker
from exrec_jax.recommender.recommender import Recommender

MAX_MATCHES, MAX_NEAR, MAX_HISTORY = 20, 5, 200
_MOST_WORDS, _MOST_SPELLINGS = 16, 5
# A slip is a letter added, dropped, changed or swapped with the next. One is allowed for every four letters, up to two.
_LETTERS_A_SLIP, _MOST_SLIPS = 4, 2
_TRADE_MARKS = re.compile(r"[®™©℠]|\((r|tm)\)", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Name:
    id: str
    title: str | None


@dataclasses.dataclass(frozen=True)
class Identified(Name):
    """`near` holds what may have been meant by a name that is not `known`. `corrected` says that a slip was mended."""

    known: bool
    near: list[Name] = dataclasses.field(default_factory=list)
    corrected: bool = False


def _folded(texts: Iterable[str]) -> pa.Array:
    """Without case, accents, trade marks or apostrophes, and with one space for any other punctuation."""
    plain = pa.array([unicodedata.normalize("NFKD", _TRADE_MARKS.sub(" ", t)).casefold() for t in texts], pa.string())
    plain = pc.replace_substring_regex(plain, "[\u0300-\u036f\u200b\ufeff'’]", "")
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(plain, r"[\pP\pZ\s]+", " "))


def _within_slips(text: str, choices: list[str], limit: int) -> list[int]:
    """The places of the choices that may have been meant, the nearest first."""
    slips = min(len(text) // _LETTERS_A_SLIP, _MOST_SLIPS)
    return [place for *_, place in process.extract(text, choices, scorer=OSA.distance, score_cutoff=slips, limit=limit)]


class Names:
    """The users or the items of a run."""

    def __init__(self, ids: Iterable[str], titles: Mapping[str, str]) -> None:
        self._titles = {id_: titles.get(id_) for id_ in ids}
        self._ids = list(self._titles)
        self._folded_ids = _folded(self._ids)
        self._folded_titles = _folded(title or "" for title in self._titles.values())
        shown = pc.if_else(pc.equal(self._folded_titles, ""), self._folded_ids, self._folded_titles)
        self._shown: list[str] = shown.to_pylist()
        self._words: list[str] = pc.unique(pc.utf8_split_whitespace(shown).flatten()).to_pylist()

    def find(self, text: str) -> list[Name]:
        """Those whose ID or title is the text, then those that begin with it, then those that hold all its words.

        Only if there are none does it allow for slips.
        """
        wanted = _folded([text])[0].as_py()
        if not wanted:
            return [] if text.strip() else [self._name(id_) for id_ in self._ids[:MAX_MATCHES]]
        words = wanted.split()[:_MOST_WORDS]
        places = [
            *np.flatnonzero(self._either(pc.equal, wanted))[:MAX_MATCHES],
            *np.flatnonzero(self._either(pc.starts_with, wanted))[:MAX_MATCHES],
            *self._holding([word] for word in words),
        ] or [*_within_slips(wanted, self._shown, MAX_MATCHES), *self._holding(map(self._spellings, words))]
        return [self._name(self._ids[place]) for place in list(dict.fromkeys(places))[:MAX_MATCHES]]

    def identify(self, text: str) -> Identified:
        """Takes an ID, with or without spaces around it, or a title that can be only one item's, even with a slip.

        A nearly equal ID may be another's, and a title with another number is another product: these are only offered.
        """
        for id_ in (text, text.strip()):
            if id_ in self._titles:
                return Identified(id_, self._titles[id_], known=True)
        wanted = _folded([text])[0].as_py()
        near = _within_slips(wanted, self._shown, MAX_MATCHES) if wanted else []
        same = [place for place in near if self._shown[place] == wanted]
        as_typed = [place for place in same if (self._titles[self._ids[place]] or "").lower() == text.strip().lower()]
        if len(places := as_typed or same or near) == 1:
            id_, shown = self._ids[places[0]], self._shown[places[0]]
            if self._titles[id_] and re.findall(r"\d+", shown) == re.findall(r"\d+", wanted):
                return Identified(id_, self._titles[id_], known=True, corrected=not same)
        return Identified(text.strip(), None, known=False, near=self.find(text)[:MAX_NEAR] if wanted else [])

    def any_one(self) -> Name | None:
        return self._name(random.choice(self._ids)) if self._ids else None

    def _name(self, id_: str) -> Name:
        return Name(id_, self._titles[id_])

    def _either(self, matches: Any, part: str) -> np.ndarray:
        return np.asarray(pc.or_(matches(self._folded_ids, part), matches(self._folded_titles, part)))

    def _spellings(self, word: str) -> list[str]:
        return [word, *(self._words[place] for place in _within_slips(word, self._words, _MOST_SPELLINGS))]

    def _holding(self, words: Iterable[list[str]]) -> np.ndarray:
        """The first places that hold every word, in any of its spellings."""
        held = [np.any([self._either(pc.match_substring, each) for each in word], axis=0) for word in words]
        return np.flatnonzero(np.all(held, axis=0))[:MAX_MATCHES]


class Browser:
    """Changes nothing, so threads may share it."""

    def __init__(self, recommender: Recommender) -> None:
        self._recommender = recommender
        ranker, ids = recommender[Ranker], recommender[IdMaps]
        self._titles = titles = ids.titles
        self.names = {
            "user": Names([*ids.users, *ranker.users], {}),
            "item": Names([*ids.items, *ranker.items, *titles], titles),
        }

    def history(self, user: str) -> dict[str, Any]:
        """How many items the user has reviewed or ordered, and the latest, each with any indexed sentence of theirs."""
        reviewed, wrote = self._recommender[Ranker].history(user), dict[str, str]()
        if reviewed and self._recommender.config.grounding:
            wrote = self._recommender[ReviewIndex].claims.written_by(user)
        latest = [
            {**review._asdict(), "title": self._titles.get(review.item), "wrote": wrote.get(review.item)}
            for review in reviewed[:MAX_HISTORY]
        ]
        return {"count": len(reviewed), "latest": latest}
