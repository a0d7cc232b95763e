"""Splits events, and with `--split last` reviews too. All rows of a user and a product go to one side."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from exrec_jax.data.corpus.events import numbers_in
from exrec_jax.data.corpus.format import SPLITS, Corpus
from exrec_jax.data.corpus.products import by_product, on_one_side, pair_keys, with_sides
from exrec_jax.data.groups import firsts, numbered, places_in_groups
from exrec_jax.data.preparing.reviews import TEST, TRAIN, VALIDATION
from exrec_jax.data.preparing.splits import check_dates_differ, split_by_time
from exrec_jax.data.readers.errors import NeedsPrepareOption


def last_sides(tables: Sequence[pa.Table]) -> list[np.ndarray]:
    """Holds out the last two items of each user who has three. An item is as late as its latest row.

    Rows without a time are the earliest, and the order of the rows breaks ties.
    """
    key, time = np.concatenate(pair_keys(tables)), np.concatenate([table["time"].to_numpy() for table in tables])
    latest_first = np.argsort(np.nan_to_num(time, nan=-np.inf), kind="stable")[::-1]
    latest_first = latest_first[key[latest_first] >= 0]
    pair = numbered(key[latest_first])
    user = key[latest_first[firsts(pair)]] >> 32
    of_pair = np.where(np.bincount(user)[user] >= 3, np.maximum(TEST - places_in_groups(user), TRAIN), TRAIN)
    sides = np.full(len(key), TRAIN, np.int8)
    sides[latest_first] = of_pair[pair]
    return np.split(sides, np.cumsum([len(table) for table in tables[:-1]]))


def with_events_split(corpus: Corpus, reviews: pa.Table, split: str, seed: int) -> Corpus:
    """`reviews` have their splits already. `split` may also be "given", and is recorded for updates."""
    events, reviews = (by_product(table, corpus.products) for table in (corpus.events, reviews))
    if split == "last":
        sides = last_sides([reviews, events])[1]
    elif split == "given":
        sides = _sides(events)
    elif split == "time":
        sides = _by_time(events["time"].to_numpy(), reviews, seed)
    else:
        sides = _at_random(events, reviews, seed)
    if len(reviews) or split in ("given", "time"):
        sides = _sides(on_one_side([reviews, with_sides(events, sides)])[1])
    return dataclasses.replace(
        corpus, events=with_sides(corpus.events, sides), info=corpus.info | {"event_split": split}
    )


def _sides(table: pa.Table) -> np.ndarray:
    return np.maximum(numbers_in(table["split"], pa.array(SPLITS)), TRAIN)


def _at_random(events: pa.Table, reviews: pa.Table, seed: int) -> np.ndarray:
    """Holds out about a fifth of the pairs: none that has a review, and none that is its user's or item's only one."""
    reviewed, key = pair_keys([reviews, events])
    pair, random = numbered(key), np.random.default_rng(seed)
    distinct = key[firsts(pair)]
    sides = random.choice(np.array([TRAIN, VALIDATION, TEST], np.int8), len(distinct), p=[0.8, 0.1, 0.1])
    sides[(distinct < 0) | np.isin(distinct, reviewed)] = TRAIN
    for owner in map(numbered, (distinct >> 32, distinct & 0xFFFFFFFF)):
        sides[firsts(owner)[np.bincount(owner, sides == TRAIN) == 0]] = TRAIN
    return np.asarray(sides[pair])


def check_dated(events: pa.Table) -> None:
    """Refuses events that cannot be split by time."""
    if not len(time := events["time"].drop_null().to_numpy()):
        raise NeedsPrepareOption(
            "--split time needs dates, and the events have none. Name their column with --event-columns time=NAME, "
            "or use --split last, for which their order will do.",
            *("--event-columns", "--split"),
        )
    check_dates_differ(time)


def _by_time(time: np.ndarray, reviews: pa.Table, seed: int) -> np.ndarray:
    """Where reviews are held out, so is every event from their dates on."""
    sides, of_reviews, dated = np.full(len(time), TRAIN, np.int8), _sides(reviews), np.isfinite(time)
    if not of_reviews.any():
        sides[dated] = split_by_time(time[dated], np.zeros(dated.sum(), np.int8), seed)
        return sides
    # A review may be held out early, as a copy, so the start of a side is the end of those before it.
    for side in (VALIDATION, TEST):
        sides[time > np.nanmax(reviews["time"].to_numpy()[of_reviews < side], initial=-np.inf)] = side
    return sides
