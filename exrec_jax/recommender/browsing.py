"""Looks into a run for its owner: users and items by name, a user's history, and what reviewers say of an item."""

import dataclasses
import random
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.components.claims.choice import ClaimChooser
from exrec_jax.components.claims.index import ReviewIndex
from exrec_jax.components.ids import IdMaps
from exrec_jax.components.ranking.ranker import Ranker
from exrec_jax.recommender.highlights import highlights_of
from exrec_jax.recommender.recommender import Recommender

MAX_MATCHES, MAX_NEAR, MAX_HISTORY = 20, 5, 200
_MOST_WORDS = 16


@dataclasses.dataclass(frozen=True)
class Name:
    id: str
    title: str | None


@dataclasses.dataclass(frozen=True)
class Identified(Name):
    """`near` holds what may have been meant by an ID that is not `known`."""

    known: bool
    near: list[Name]


def _folded(texts: list[str]) -> pa.Array:
    """Without case, accents, or a difference between kinds of space or of apostrophe."""
    plain = pa.array([unicodedata.normalize("NFKD", text).casefold() for text in texts], pa.string())
    plain = pc.replace_substring_regex(plain, "[\u0300-\u036f\u200b\ufeff'’]", "")
    return pc.utf8_trim_whitespace(plain)


class Names:
    """The users or the items of a run."""

    def __init__(self, ids: Iterable[str], titles: Mapping[str, str]) -> None:
        self._titles = {id_: titles.get(id_) for id_ in ids}
        self._ids = list(self._titles)
        self._folded_ids, self._folded_titles = _folded(self._ids), _folded([t or "" for t in self._titles.values()])

    def find(self, text: str) -> list[Name]:
        """Those whose ID or title is the text, then those that begin with it, then those that hold all its words."""
        wanted = _folded([text])[0].as_py()

        def either(matches: Any, part: str) -> np.ndarray:
            return np.asarray(pc.or_(matches(self._folded_ids, part), matches(self._folded_titles, part)))

        holding = np.ones(len(self._ids), bool)
        for word in wanted.split()[:_MOST_WORDS]:
            holding &= either(pc.match_substring, word)
        passes = (either(pc.equal, wanted), either(pc.starts_with, wanted), holding) if wanted else (holding,)
        found = dict.fromkeys(place for hits in passes for place in np.flatnonzero(hits)[:MAX_MATCHES])
        return [self._name(self._ids[place]) for place in list(found)[:MAX_MATCHES]]

    def identify(self, text: str) -> Identified:
        """Takes an ID, with or without spaces around it, or a title that one item alone has.

        An ID in another letter case may be another's, so it is only offered.
        """
        found = [] if text in self._titles else self.find(text)
        titled = [name.id for name in found if name.title and name.title.strip().casefold() == text.strip().casefold()]
        for id_ in (text, text.strip(), *(titled if len(titled) == 1 else ())):
            if id_ in self._titles:
                return Identified(id_, self._titles[id_], True, [])
        return Identified(text.strip(), None, False, found[:MAX_NEAR])

    def any_one(self) -> Name | None:
        return self._name(random.choice(self._ids)) if self._ids else None

    def _name(self, id_: str) -> Name:
        return Name(id_, self._titles[id_])


class Browser:
    """Changes nothing, so threads may share it. `chooser` is there if the run has an index of claims."""

    def __init__(self, recommender: Recommender, chooser: ClaimChooser | None) -> None:
        self._recommender, self._chooser, self.grounded = recommender, chooser, chooser is not None
        ranker, ids = recommender[Ranker], recommender[IdMaps]
        self._titles = titles = ids.titles
        self.names = {
            "user": Names([*ids.users, *ranker.users], {}),
            "item": Names([*ids.items, *ranker.items, *titles], titles),
        }

    def history(self, user: str) -> dict[str, Any]:
        """How many items the user has reviewed, and the latest, each with a sentence of theirs if one is indexed."""
        reviewed, wrote = self._recommender[Ranker].history(user), dict[str, str]()
        if reviewed and self.grounded:
            wrote = self._recommender[ReviewIndex].claims.written_by(user)
        latest = [
            {**review._asdict(), "title": self._titles.get(review.item), "wrote": wrote.get(review.item)}
            for review in reviewed[:MAX_HISTORY]
        ]
        return {"count": len(reviewed), "latest": latest}

    def claims(self, item: str) -> dict[str, list[dict[str, Any]]]:
        """What reviewers praise and fault, the most judged first."""
        topics = highlights_of(self._recommender[ReviewIndex], item, None).topics if self.grounded else []
        found: dict[str, list[dict[str, Any]]] = {"praise": [], "complaints": []}
        for topic in topics:
            counts = topic.praised_by, topic.faulted_by
            for side, (backers, disputers) in zip(found, (counts, counts[::-1]), strict=True):
                if texts := [quote.text for quote in getattr(topic, side)]:
                    claim = {"sentence": texts[0], "quote": True, "evidence": texts, "aspect": topic.topic}
                    found[side].append(claim | {"backers": backers, "disputers": disputers})
        return found
