"""Follows the splits of a source that has its own."""

import logging

import numpy as np

from exrec_jax.data.corpus.format import SPLITS
from exrec_jax.data.preparing.collector import UNSPLIT
from exrec_jax.data.preparing.reviews import Reviews
from exrec_jax.data.preparing.selection import codes
from exrec_jax.data.preparing.splits import TEST, TRAIN, VALIDATION, split_at_random
from exrec_jax.data.readers.errors import NeedsPrepareOption
from exrec_jax.data.readers.nete import Indexes

log = logging.getLogger(__name__)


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
