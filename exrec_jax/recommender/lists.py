"""Which items a list holds, and in what order: the ranker's choice, within a request's filters."""

import collections
import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from exrec_jax.components.claims.stance import level_of
from exrec_jax.components.ids import IdMaps
from exrec_jax.components.ranking.ranker import Ranked, Ranker
from exrec_jax.data.batching.requests import ListRequest, Request
from exrec_jax.recommender.generated import Generated
from exrec_jax.recommender.grounded import Grounded
from exrec_jax.recommender.recommender import Recommender
from exrec_jax.system.errors import InputError, did_you_mean

# A note is repeated on every item of a list, so it must stay short.
_MOST_NAMED, _LONGEST_NAME = 5, 100
# With `min_backers`, so many more items are ranked, to stand in for those whose reason cannot be shown to this user.
_SPARE = 20


@dataclasses.dataclass
class Listing:
    """What the items of one list share. `room` and `said`, the sentences shown so far, change as they are explained."""

    notes: list[str]
    min_backers: int
    room: int
    said: set[str] = dataclasses.field(default_factory=set)


class Candidate(NamedTuple):
    """An item of a list, not yet explained."""

    request: Request
    ranked: Ranked
    listing: Listing


class Lister:
    """Changes nothing, so threads may share it."""

    def __init__(self, recommender: Recommender, answerer: Generated | Grounded) -> None:
        self._config, self._answerer = recommender.config, answerer
        self._ranker, self._ids = recommender[Ranker], recommender[IdMaps]
        self._numbers = {item: number for number, item in enumerate(self._ranker.items)}

    def rank(self, asked: ListRequest) -> tuple[list[Candidate], list[str]]:
        """Returns a list's items, and notes on what was passed over."""
        user, notes = self._ids.known_form("user", asked.user)
        allowed = self._allowed(user, asked, notes)
        praised = self._praised(asked, allowed, notes) if asked.keywords or asked.min_backers else None
        if praised is not None:
            allowed &= np.isfinite(praised)
        k = asked.k + _SPARE * bool(asked.min_backers)
        if asked.like is not None:
            chosen = self._similar(asked.like, k, allowed, notes)
        else:
            chosen = self._for_user(user, asked, k, allowed, praised if asked.keywords else None)
        # The caller may have only one variant in stock.
        variants = {self._ids.product_of(item): item for item in reversed(asked.candidates or ())}
        chosen = [ranked._replace(item=variants.get(ranked.item, ranked.item)) for ranked in chosen]
        listing = Listing(notes, asked.min_backers, asked.k)
        requests = (Request(user, ranked.item, None, asked.keywords, asked.language) for ranked in chosen)
        return [Candidate(*pair, listing) for pair in zip(requests, chosen, strict=True)], notes

    def _allowed(self, user: str, asked: ListRequest, notes: list[str]) -> np.ndarray:
        filters = {
            name: ids for name in ("candidates", "exclude", "liked") if (ids := getattr(asked, name)) is not None
        }
        for name, ids in filters.items():
            if unknown := [item for item in dict.fromkeys(ids) if self._ids.product_of(item) not in self._numbers]:
                notes.append(f"Passed over in {name}, being unknown: {_named(unknown)}.")
        products = {name: self._products(ids) for name, ids in filters.items()}
        allowed = self._ranker.eligible(user, include_reviewed=asked.include_reviewed, **products)
        return allowed & self._in_categories(asked.category, notes) if asked.category else allowed

    def _products(self, items: Iterable[str]) -> list[str]:
        return list(map(self._ids.product_of, items))

    @functools.cached_property
    def _members(self) -> dict[str, list[int]]:
        """The items of each category. One in "Bags > Totes, Sale" is also in "Bags", "Totes" and "Sale"."""
        members, names_in = collections.defaultdict(list), functools.cache(_category_names)
        for item, category in self._ids.categories.items():
            if (number := self._numbers.get(self._ids.product_of(item))) is not None:
                for name in names_in(category):
                    members[name].append(number)
        return dict(members)

    def _in_categories(self, categories: Sequence[str], notes: list[str]) -> np.ndarray:
        if not self._members:
            raise InputError("This run knows no categories. Give `--items` a file with a column named category.")
        inside = np.zeros(len(self._numbers), bool)
        for category in categories:
            inside[self._members.get(name := _folded(category), [])] = True
            if name not in self._members:
                notes.append(f"There is no category {category[:_LONGEST_NAME]!r}.{did_you_mean(name, self._members)}")
        return inside

    def _praised(self, asked: ListRequest, allowed: np.ndarray, notes: list[str]) -> np.ndarray:
        """How clearly each item is praised as was asked, or NaN if it is not."""
        praised = self._spread(self._answerer.praised_for(asked.keywords, asked.min_backers))
        if not np.isfinite(praised[allowed]).any():
            subject = f" for {' '.join(asked.keywords)[:_LONGEST_NAME]!r}" * bool(asked.keywords)
            backing = f" by {asked.min_backers} or more reviewers" * bool(asked.min_backers)
            notes.append(f"No item that may be offered is praised{subject}{backing}.")
        return praised

    def _spread(self, values: Mapping[str, float]) -> np.ndarray:
        spread, known = np.full(len(self._numbers), np.nan), [item for item in values if item in self._numbers]
        spread[[self._numbers[item] for item in known]] = [values[item] for item in known]
        return spread

    def _similar(self, item: str, k: int, allowed: np.ndarray, notes: list[str]) -> list[Ranked]:
        known, slips = self._ids.known_form("item", item)
        if (product := self._ids.product_of(known)) not in self._numbers:
            notes += slips or [f"There is no item {item[:_LONGEST_NAME]!r}."]
            return []
        notes += slips
        if not (similar := self._ranker.similar(product, k, allowed)):
            notes.append("No item that may be offered shares customers or words with this one.")
        return similar

    def _for_user(
        self, user: str, asked: ListRequest, k: int, allowed: np.ndarray, praised: np.ndarray | None
    ) -> list[Ranked]:
        liked = self._products(asked.liked)

        def best(k: int, among: np.ndarray, merit: np.ndarray | None = praised) -> list[Ranked]:
            """By `merit`, if there is one, and then by the ranker's score."""
            if merit is None or not among.any():
                return self._ranker.recommend(user, k, liked=liked, include_reviewed=True, allowed=among)
            last = np.sort(merit[among])[-k:][0]
            chosen = best(k, among & (merit > last), None)
            chosen.sort(key=lambda ranked: -merit[self._numbers[ranked.item]])
            return chosen + best(k - len(chosen), among & (merit == last), None)

        if asked.order == "rating":
            if not self._config.predicts_rating:
                raise InputError("This model predicts no ratings, so it cannot order by them. Leave order as it is.")
            return best(k, allowed, np.nan_to_num(self._ratings(user, allowed)))
        chosen = best(k, allowed)
        # A network would take seconds to rate every item.
        if not self._config.grounding:
            return chosen
        if not self._is_low(self._answerer.predict_rating(user, [ranked.item for ranked in chosen])).any():
            return chosen
        disliked = self._is_low(self._ratings(user, allowed))
        chosen = best(k, allowed & ~disliked)
        return chosen + best(k - len(chosen), allowed & disliked) if len(chosen) < k else chosen

    def _ratings(self, user: str, among: np.ndarray) -> np.ndarray:
        ratings, items = np.full(len(among), np.nan), self._ranker.items
        if among.any():
            ratings[among] = self._answerer.predict_rating(user, [items[n] for n in np.flatnonzero(among).tolist()])
        return ratings

    def _is_low(self, ratings: np.ndarray) -> np.ndarray:
        return level_of(ratings, self._ids.rating_scale) < 0.5


def _folded(category: str) -> str:
    return " > ".join(" ".join(level.split()) for level in category.casefold().split(">"))


def _category_names(category: str) -> set[str]:
    """A comma may part two categories or belong to one's name, so both readings count."""
    paths = [_folded(path).split(" > ") for path in {category, *category.split("|"), *re.split("[,|]", category)}]
    return {" > ".join(path[start:end]) for path in paths for end in range(len(path) + 1) for start in range(end)}


def _named(items: list[str]) -> str:
    more = f" and {len(items) - _MOST_NAMED:,} more" if len(items) > _MOST_NAMED else ""
    return ", ".join(item[:_LONGEST_NAME] for item in items[:_MOST_NAMED]) + more
