"""For a source that has no splits: chooses one clause of each review, keeps the k-core, and splits it."""

import dataclasses
import logging
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.preparing import drops as reasons
from exrec_jax.data.preparing.reviews import CLAUSES, TEST, TRAIN, VALIDATION, Reviews, codes
from exrec_jax.data.preparing.splits import (
    DROPPED,
    check_dates_differ,
    split_at_random,
    split_by_time,
    without_later_copies,
)
from exrec_jax.data.readers.errors import NeedsPrepareOption
from exrec_jax.system.errors import InputError
from exrec_jax.text.extraction import first_sentence

log = logging.getLogger(__name__)

_FEWEST_ROWS_TO_SPLIT = 10
_NEEDS_NO_CORE = "`exrec train --config small_grounded` needs no such limits, and --min-reviews 0 lifts them all."


def first_of_each(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The positions, in order, at which each pair of codes first occurs."""
    return np.sort(np.unique(left.astype(np.int64) << 32 | right, return_index=True)[1])


def k_core(user: np.ndarray, item: np.ndarray, k: int) -> np.ndarray:
    """The positions of the largest set of rows in which every user and every item has at least `k`."""
    kept = np.arange(len(user))
    while True:
        dense = (np.bincount(user)[user] >= k) & (np.bincount(item)[item] >= k)
        if dense.all():
            return kept
        kept, user, item = kept[dense], user[dense], item[dense]


class Selector:
    """Selects among the clauses of the usable reviews."""

    def __init__(self, reviews: Reviews) -> None:
        self._reviews, usable = reviews, reviews.usable
        self._feature, self._text = codes(reviews.clauses["feature"]), codes(reviews.clauses["text"])
        # Ratings without words are no copies of one another.
        wordless = np.flatnonzero(pc.equal(reviews.clauses["text"], ""))
        self._text[wordless] = len(self._text) + np.arange(len(wordless))
        self._featureless = pc.equal(reviews.clauses["feature"], "").to_numpy()
        explained = np.zeros_like(usable)
        explained[reviews.owner] = True
        rows = np.flatnonzero(usable & explained)
        self._rows = rows[first_of_each(reviews.user[rows], reviews.item[rows])]
        self._dropped = {
            reasons.NO_CLAUSE: int(usable.sum()) - len(rows),
            reasons.SAME_PAIR: len(rows) - len(self._rows),
        }

    def select(self, min_reviews: int, min_feature_count: int) -> tuple[np.ndarray, Counter[str]]:
        """Returns the chosen clauses in source order, and the count of reviews dropped for each reason.

        A review whose best feature is rare falls back on its next. That, and each dropped row, changes the counts
        of features, users and items, so the steps repeat until every limit holds at once.
        """
        reviews, dropped = self._reviews, Counter(self._dropped)
        rows = self._rows
        allowed = np.flatnonzero(np.isin(reviews.owner, rows))
        allowed = allowed[self._is_common(allowed, among=allowed, minimum=min_feature_count)]
        while True:
            allowed = allowed[np.isin(reviews.owner[allowed], rows)]
            chosen = allowed[np.unique(reviews.owner[allowed], return_index=True)[1]]
            dropped[reasons.RARE_FEATURE] += len(rows) - len(chosen)
            distinct = chosen[first_of_each(reviews.user[reviews.owner[chosen]], self._text[chosen])]
            dropped[reasons.SAME_CLAUSE] += len(chosen) - len(distinct)
            rows = reviews.owner[distinct]
            chosen = distinct[k_core(reviews.user[rows], reviews.item[rows], min_reviews)]
            dropped[reasons.SPARSE] += len(distinct) - len(chosen)
            rows = reviews.owner[chosen]
            if self._is_common(chosen, among=chosen, minimum=min_feature_count).all():
                return chosen, dropped
            allowed = allowed[self._is_common(allowed, among=chosen, minimum=min_feature_count)]

    def _is_common(self, clauses: np.ndarray, among: np.ndarray, minimum: int) -> np.ndarray:
        counts = np.bincount(self._feature[among], minlength=len(self._feature))
        return (counts[self._feature[clauses]] >= minimum) | self._featureless[clauses]


@dataclasses.dataclass(frozen=True)
class Settings:
    min_reviews: int = 3
    min_feature_count: int = 3
    split: str = "random"
    seed: int = 0
    keep_sentences: bool = False

    def __post_init__(self) -> None:
        for name in ("min_reviews", "min_feature_count", "seed"):
            if not isinstance(value := getattr(self, name), int) or value < 0:
                raise InputError(f"--{name.replace('_', '-')} must be a whole number, 0 or more, not {value!r}.")
        if self.split not in ("random", "time", "last"):
            raise InputError(f"--split must be random, time or last, not {self.split!r}.")


class Selection(NamedTuple):
    """Clauses of `reviews`, the side of each, and the count of the reviews that were left out for each reason."""

    reviews: Reviews
    chosen: np.ndarray
    sides: np.ndarray
    dropped: Counter[str]

    @property
    def fills_every_split(self) -> bool:
        return all((self.sides == side).any() for side in (TRAIN, VALIDATION, TEST))

    @property
    def finds_few_clauses(self) -> bool:
        return bool(self.dropped[reasons.NO_CLAUSE] > 0.9 * self.reviews.usable.sum())

    def finish(self) -> list[np.ndarray]:
        """Counts what was left out, and returns each split's clauses."""
        self.reviews.drops.dropped.update(self.dropped)
        self.reviews.drops.dropped[reasons.LATER_COPY] = int((self.sides == DROPPED).sum())
        return [self.chosen[self.sides == side] for side in (TRAIN, VALIDATION, TEST)]


def select_core(reviews: Reviews, settings: Settings, selector: Selector | None = None) -> Selection:
    """The reviews that have a clause and are within the limits, with every user and item in training."""
    selector = selector or Selector(reviews)
    chosen, dropped = selector.select(settings.min_reviews, settings.min_feature_count)
    rows = reviews.owner[chosen]
    return Selection(reviews, chosen, _split(reviews, rows, reviews.user[rows], settings), dropped)


def check_core(core: Selection, settings: Settings) -> None:
    """Refuses a core that no model could be trained on. Call it once the core is finished."""
    report = core.reviews.drops.describe()
    if core.finds_few_clauses:
        raise NeedsPrepareOption(
            f"The extractor found a feature and an opinion in next to no reviews.\n{report}\n"
            'It is English-only, and needs words such as "the strap is sturdy". For other languages or very short '
            f"reviews, --keep-sentences keeps whole sentences. {_NEEDS_NO_CORE}",
            "--keep-sentences",
            "--min-reviews",
        )
    if not core.fills_every_split:
        raise NeedsPrepareOption(
            f"Too few rows are left to fill training, validation and test.\n{report}\n"
            f"{_advice(core.reviews, settings)} {_NEEDS_NO_CORE}",
            "--min-reviews",
            "--min-feature-count",
            "--keep-sentences",
            "--split",
        )
    if core.dropped[reasons.SPARSE] + core.dropped[reasons.RARE_FEATURE] > 3 * len(core.chosen):
        log.warning("Most reviews were dropped as sparse. A lower --min-reviews or --min-feature-count keeps more.")
    if settings.split == "random" and (core.sides == TRAIN).mean() > 0.85 and len(core.sides) > 50:
        log.warning("Less than a fifth of the rows could be held out with every user and item left in training.")


def select_all(reviews: Reviews, settings: Settings) -> Selection:
    """Every named user's rated reviews, with no limits. A held-out row's item is in training; its user need not be.

    A review without a clause gives its first sentence. Ratings without words join in where little else is left.
    """
    wordless = np.isfinite(reviews.rating) & ~reviews.has_text & ~reviews.anonymous
    if settings.split == "time":
        wordless &= np.isfinite(reviews.time)
    if reviews.usable.sum() < min(100, wordless.sum() / 10):
        reviews.usable[wordless] = True
        reviews.drops.dropped[reasons.NO_TEXT] -= int(wordless.sum())
    reviews = _with_a_clause_each(reviews)
    chosen, dropped = Selector(reviews).select(0, 0)
    sides = np.full(len(chosen), TRAIN)
    if len(chosen) >= _FEWEST_ROWS_TO_SPLIT or settings.split == "last":
        sides = _split(reviews, reviews.owner[chosen], np.zeros(len(chosen), int), settings)
    return Selection(reviews, chosen, sides, dropped)


def _with_a_clause_each(reviews: Reviews) -> Reviews:
    lacking = reviews.usable.copy()
    lacking[reviews.owner] = False
    tables = [reviews.clauses]
    for part, text in reviews.texts.parts():
        found = [first_sentence(review) for review in text.filter(lacking[part]).to_pylist()]
        tables.append(pa.table([found, [""] * len(found), [""] * len(found), [0] * len(found)], schema=CLAUSES))
    owner = np.concatenate([reviews.owner, np.flatnonzero(lacking)])
    order = np.argsort(owner, kind="stable")
    return dataclasses.replace(reviews, clauses=pa.concat_tables(tables).take(order), owner=owner[order])


def _split(reviews: Reviews, rows: np.ndarray, user: np.ndarray, settings: Settings) -> np.ndarray:
    if settings.split == "last":
        return without_later_copies(reviews, rows)
    if settings.split == "time":
        check_dates_differ(reviews.time[rows])
        return split_by_time(reviews.time[rows], reviews.fingerprint[rows], settings.seed)
    return split_at_random(user, reviews.item[rows], reviews.fingerprint[rows], settings.seed)


def _advice(reviews: Reviews, settings: Settings) -> str:
    """Names the nearest limits that do give a corpus, having tried them."""
    fallback, selector = "", Selector(reviews)
    for min_reviews in sorted({settings.min_reviews, *range(1, min(settings.min_reviews, 6))}, reverse=True):
        for min_feature_count in dict.fromkeys([settings.min_feature_count, 1]):
            lower = dataclasses.replace(settings, min_reviews=min_reviews, min_feature_count=min_feature_count)
            if (core := select_core(reviews, lower, selector)).fills_every_split:
                flags = [f"--min-reviews {min_reviews}"] * (min_reviews != settings.min_reviews)
                flags += [f"--min-feature-count {min_feature_count}"] * (min_feature_count < settings.min_feature_count)
                fallback = f"With `exrec prepare {' '.join(flags)}`, {len(core.chosen):,} rows would be kept."
                if len(core.chosen) > reviews.usable.sum() / 10:
                    return fallback
    if not fallback and settings.split != "random":
        return "Even --min-reviews 1 --min-feature-count 1 leaves too few. Add reviews, or use --split random."
    return fallback or (
        "Even --min-reviews 1 --min-feature-count 1 leaves too few: a held-out row needs other reviews by its user and "
        "of its item, and a user's repeated words count once. Add reviews"
        + ("" if settings.keep_sentences else ", try --keep-sentences")
        + ", or use --split time, which lets new users and items be held out."
    )
