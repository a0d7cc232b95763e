"""The reviews as they are kept whole: once each, and each on its side of the split."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.format import SPLITS
from exrec_jax.data.corpus.reviews import REVIEW_SCHEMA
from exrec_jax.data.preparing.reviews import Reviews
from exrec_jax.data.preparing.splits import TEST, TRAIN, VALIDATION

# An odd number, so that multiplying by it loses nothing.
_MIX = np.int64(0x2545F4914F6CDD1D)


def _key(*columns: np.ndarray) -> np.ndarray:
    """One 64-bit hash for each row of the columns."""
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        bits = np.nan_to_num(column, nan=-np.inf).view(np.int64) if column.dtype == float else column
        key = (key ^ (key >> 32) & 0xFFFFFFFF) * _MIX + bits
    return key


def without_repeats(reviews: Reviews) -> np.ndarray:
    """Marks the first of each set of rows that agree in everything.

    Two anonymous rows may be two people's, unless they share a long text, or a text and a time.
    """
    key = _key(reviews.text_hash, reviews.user, reviews.item, reviews.rating, reviews.time)
    kept = reviews.anonymous & (reviews.fingerprint == 0) & ~(reviews.has_text & np.isfinite(reviews.time))
    kept[np.unique(key, return_index=True)[1]] = True
    return kept


def sides_of(reviews: Reviews, rows: Sequence[np.ndarray], *, by_time: bool) -> np.ndarray:
    """Gives each review the side of the held-out row that it is or copies. `rows` are each split's.

    A copy is by the same user and of the same item, or has the same wording and is by the same user or long. In a
    split by time, whatever is later than the first held-out row is held out too.
    """
    sides = np.maximum(reviews.split, TRAIN)
    named = ~reviews.anonymous
    likenesses = (
        (_key(reviews.user, reviews.item), named),
        (_key(reviews.wording, reviews.user), named & (reviews.wording != 0)),
        (reviews.fingerprint, reviews.fingerprint != 0),
    )
    for side in (VALIDATION, TEST):
        held = rows[side]
        for key, counts in likenesses:
            sides[counts & np.isin(key, key[held[counts[held]]]) & (sides < side)] = side
        if by_time and len(held):
            sides[reviews.time > reviews.time[held].min()] = side
    for side in (VALIDATION, TEST):
        sides[rows[side]] = side
    return sides


def whole_tables(reviews: Reviews, kept: np.ndarray, sides: np.ndarray, scale: Sequence[float]) -> Iterator[pa.Table]:
    """Yields the rows of the mask `kept`, a part at a time. A rating off the scale becomes NaN."""
    rating = np.where((reviews.rating >= scale[0]) & (reviews.rating <= scale[1]), reviews.rating, np.nan)
    for part, text in reviews.texts.parts():
        user = pc.if_else(reviews.anonymous[part], "", reviews.user_names.take(reviews.user[part]))
        item, split = reviews.item_names.take(reviews.item[part]), pa.array(SPLITS).take(sides[part])
        table = pa.table([user, item, rating[part], text, reviews.time[part], split], schema=REVIEW_SCHEMA)
        yield table.filter(kept[part])
