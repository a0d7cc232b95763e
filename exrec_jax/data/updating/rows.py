"""Reviews without their texts, which stay in a table, so that a million can be compared in little memory."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.format import SPLITS
from exrec_jax.data.corpus.reviews import BATCH_ROWS, REVIEW_SCHEMA
from exrec_jax.data.preparing.drops import review_key
from exrec_jax.data.preparing.workers import wording_of


class Row(NamedTuple):
    """`position` is the row's in its table, and `side` its split's place in `SPLITS`.

    `text` is a `review_key`, or None without words. `wording` and `long` are as `wording_of` gives them.
    """

    position: int
    user: str
    item: str
    rating: float | None
    time: float | None
    side: int
    text: int | None
    wording: int
    long: bool

    @property
    def pair(self) -> tuple[str, str]:
        return self.user, self.item

    def without_text(self) -> Self:
        return self._replace(text=None, wording=0, long=False)


def rows_of(reviews: pa.Table, start: int, stop: int) -> Iterator[Row]:
    for first in range(start, stop, BATCH_ROWS):
        part = reviews[first : min(first + BATCH_ROWS, stop)].select(REVIEW_SCHEMA.names).to_pydict()
        for position, (user, item, rating, text, time, split) in enumerate(zip(*part.values(), strict=True), first):
            key = review_key(user, item, text) if text else None
            yield Row(position, user, item, _known(rating), _known(time), SPLITS.index(split), key, *wording_of(text))


def table_of(rows: Sequence[Row], reviews: pa.Table) -> pa.Table:
    """The rows of `reviews`, with the sides that they now have and without the texts that they have lost."""
    taken = reviews.take(pa.array([row.position for row in rows], pa.int64()))
    changed = {
        "text": pc.if_else(pa.array([row.text is None for row in rows], pa.bool_()), "", taken["text"]),
        "split": pa.array([SPLITS[row.side] for row in rows], pa.string()),
    }
    return pa.table({name: changed.get(name, taken[name]) for name in REVIEW_SCHEMA.names}, REVIEW_SCHEMA)


def _known(value: float) -> float | None:
    return value if value == value else None
