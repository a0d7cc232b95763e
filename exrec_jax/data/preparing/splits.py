"""Assigns rows to training, validation and test: 8:1:1, at random or by time, or as the source has them.

Rows that share a fingerprint other than 0 are copies of one review, and are kept on one side.
"""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from exrec_jax.data.corpus.format import SPLITS
from exrec_jax.data.preparing.reviews import TEST, TRAIN, UNSPLIT, VALIDATION, Reviews, Traits, codes, row_hashes
from exrec_jax.data.readers.dates import DAY, spell
from exrec_jax.data.readers.errors import NeedsPrepareOption
from exrec_jax.data.readers.nete import Indexes

log = logging.getLogger(__name__)

DROPPED = -1


def split_at_random(user: np.ndarray, item: np.ndarray, fingerprint: np.ndarray, seed: int) -> np.ndarray:
    """Holds out rows in random order, except any whose user or item would have none left in training.

    Where the rows are too sparse to spare a fifth, validation and test share what can be spared.
    """
    group = _groups(fingerprint)
    members = np.argsort(group, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(group))])
    users_left, items_left = np.bincount(user).tolist(), np.bincount(item).tolist()
    split = np.full(len(user), TRAIN, np.int8)
    share = max(1, round(len(user) / 10))
    held = {VALIDATION: 0, TEST: 0}
    for index in np.random.default_rng(seed).permutation(len(starts) - 1):
        side = TEST if held[TEST] <= held[VALIDATION] else VALIDATION
        if held[side] >= share:
            break
        rows = members[starts[index] : starts[index + 1]]
        if held[side] and held[side] + len(rows) > share:
            continue
        needs = [(users_left, Counter(user[rows].tolist())), (items_left, Counter(item[rows].tolist()))]
        if all(left[key] > count for left, counts in needs for key, count in counts.items()):
            for left, counts in needs:
                for key, count in counts.items():
                    left[key] -= count
            split[rows] = side
            held[side] += len(rows)
    return split


def check_dates_differ(time: np.ndarray) -> None:
    """Refuses dates that would leave a split by time to the order of the file."""
    if len(time) < 2:
        return
    day = time // DAY
    # The day of the last training row, if it is that of most rows.
    on_it = day == np.quantile(day, 0.8, method="lower")
    if on_it.mean() <= 0.5:
        return
    fault = f"{on_it.sum():,} of the {len(time):,} reviews have the same date, {spell(time[on_it][0])[:10]}"
    cause = "It may be the date of an export or an import, and not of the reviews."
    if len(np.unique(time[on_it])) <= on_it.sum() / 2:
        raise NeedsPrepareOption(
            f"{fault}, so they cannot be split by time. {cause} Name another column with --columns time=NAME, "
            "or use --split random.",
            "--columns",
            "--split",
        )
    log.warning("Warning: %s, and are split by the time of day. %s", fault, cause)


def split_by_time(time: np.ndarray, fingerprint: np.ndarray, seed: int = 0) -> np.ndarray:
    """Holds out the latest fifth. A copy that falls in a later split than its original is `DROPPED`."""
    # Rows of one date are shuffled, since an export often lists them item by item.
    order = np.lexsort((np.random.default_rng(seed).permutation(len(time)), time))
    share = max(1, round(len(time) / 10))
    split = np.full(len(time), TRAIN, np.int8)
    split[order[-2 * share :]] = VALIDATION
    split[order[-share:]] = TEST
    group = _groups(fingerprint)
    earliest = np.full(len(time), TEST, np.int8)
    np.minimum.at(earliest, group, split)
    return np.where(split == earliest[group], split, DROPPED)


def _groups(fingerprint: np.ndarray) -> np.ndarray:
    """Numbers the sets of copies in order of first appearance; any other row is a set by itself."""
    _, first, inverse = np.unique(fingerprint, return_index=True, return_inverse=True)
    leader = np.where(fingerprint == 0, np.arange(len(fingerprint)), first[inverse])
    return np.unique(leader, return_inverse=True)[1]


def sides_of(reviews: Traits, rows: Sequence[np.ndarray], *, by_time: bool) -> np.ndarray:
    """Gives each review the side of the held-out row that it is or copies. `rows` are each split's.

    A copy is by the same user and of the same item, or has the same wording and is by the same user or long. In a
    split by time, whatever is later than the first held-out row is held out too.
    """
    sides = np.maximum(reviews.split, TRAIN)
    likenesses = _likenesses(reviews)
    for side in (VALIDATION, TEST):
        held = rows[side]
        for key, counts in likenesses:
            sides[counts & np.isin(key, key[held[counts[held]]]) & (sides < side)] = side
        if by_time and len(held):
            sides[reviews.time > np.nanmin(reviews.time[held], initial=np.inf)] = side
    for side in (VALIDATION, TEST):
        sides[rows[side]] = side
    return sides


def _likenesses(reviews: Traits) -> list[tuple[np.ndarray, np.ndarray]]:
    """Keys that copies share, each with a mask of the rows for which it counts."""
    named = ~reviews.anonymous
    return [
        (row_hashes(reviews.user, reviews.item), named),
        (row_hashes(reviews.wording, reviews.user), named & (reviews.wording != 0)),
        (reviews.fingerprint, reviews.fingerprint != 0),
    ]


def without_later_copies(reviews: Reviews, rows: np.ndarray) -> np.ndarray:
    """Returns the sides that these rows have already, with `DROPPED` for a copy of any review on an earlier side."""
    sides = reviews.split[rows]
    for key, counts in _likenesses(reviews):
        for side in (VALIDATION, TEST):
            earlier = key[counts & reviews.kept & (reviews.split < side)]
            sides[(sides == side) & counts[rows] & np.isin(key[rows], earlier)] = DROPPED
    return sides


def keep_splits(reviews: Reviews, indexes: Indexes | None, seed: int) -> list[np.ndarray]:
    """Returns each split's clauses as the source assigns them."""
    if (reviews.split == UNSPLIT).any():
        file = reviews.file_names[reviews.file[np.argmin(reviews.split)]]
        raise NeedsPrepareOption(
            f"{file} is not split, and other sources are. Add --resplit to split them all afresh.", "--resplit"
        )
    rows = [np.flatnonzero(reviews.usable & (reviews.split == side)) for side in (TRAIN, VALIDATION, TEST)]
    if indexes is not None:
        listed, present = [indexes.positions[name] for name in SPLITS], reviews.position[reviews.usable]
        rows = [np.searchsorted(reviews.position, order[np.isin(order, present)]) for order in listed]
    if len(rows[TRAIN]) and len(rows[TEST]) and not len(rows[VALIDATION]):
        train = rows[TRAIN]
        held = split_at_random(reviews.user[train], reviews.item[train], reviews.fingerprint[train], seed)
        rows[TRAIN], rows[VALIDATION] = train[held != TEST], train[held == TEST]
        log.warning("The source has no validation split, so %d of its training rows form one.", len(rows[VALIDATION]))
    if empty := [name for name, found in zip(SPLITS, rows, strict=True) if not len(found)]:
        raise NeedsPrepareOption(
            f"The source is already split, but has no usable {' or '.join(empty)} rows.\n{reviews.drops.describe()}\n"
            "Add --resplit to split it afresh.",
            "--resplit",
        )
    log.info("The source is already split, so its rows and text are kept unfiltered; --resplit would split afresh.")
    clauses = [np.searchsorted(reviews.owner, found) for found in rows]
    _warn_of_leaks(reviews, clauses)
    if unrated := int(np.isnan(reviews.rating[rows[TEST]]).sum()):
        log.warning("%d test rows have no readable rating; they are kept with the rating NaN.", unrated)
    return clauses


def _warn_of_leaks(reviews: Reviews, clauses: list[np.ndarray]) -> None:
    user = reviews.user[reviews.owner].astype(np.int64) << 32
    for what, other in (("item", reviews.item[reviews.owner]), ("text", codes(reviews.clauses["text"]))):
        keys = [user[found] | other[found] for found in clauses]
        repeats = np.isin(keys[VALIDATION], keys[TRAIN]).sum() + np.isin(keys[TEST], np.concatenate(keys[:2])).sum()
        if repeats:
            log.warning(
                "Warning: %d held-out rows duplicate the user and %s of a row in another split, which flatters "
                "scores. They are kept; --resplit removes duplicates.",
                repeats,
                what,
            )
