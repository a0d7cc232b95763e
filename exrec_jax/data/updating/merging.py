"""Tells an export's new reviews from those that are held already, and from edits of those.

The texts stay in a table, so that a million reviews can be compared in little memory.
"""

import collections
import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.format import SPLITS
from exrec_jax.data.corpus.reviews import BATCH_ROWS, REVIEW_SCHEMA
from exrec_jax.data.preparing.identity import review_key, wording_of
from exrec_jax.data.preparing.reviews import TEST, TRAIN, VALIDATION


class Review(NamedTuple):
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


def rows_of(reviews: pa.Table, start: int, stop: int) -> Iterator[Review]:
    for first in range(start, stop, BATCH_ROWS):
        part = reviews[first : min(first + BATCH_ROWS, stop)].select(REVIEW_SCHEMA.names).to_pydict()
        for position, (user, item, rating, text, time, split) in enumerate(zip(*part.values(), strict=True), first):
            key = review_key(user, item, text) if text else None
            yield Review(
                position, user, item, _known(rating), _known(time), SPLITS.index(split), key, *wording_of(text)
            )


def table_of(rows: Sequence[Review], reviews: pa.Table) -> pa.Table:
    """The rows of `reviews`, with the sides that they now have and without the texts that they have lost."""
    taken = reviews.take(pa.array([row.position for row in rows], pa.int64()))
    changed = {
        "text": pc.if_else(pa.array([row.text is None for row in rows], pa.bool_()), "", taken["text"]),
        "split": pa.array([SPLITS[row.side] for row in rows], pa.string()),
    }
    return pa.table({name: changed.get(name, taken[name]) for name in REVIEW_SCHEMA.names}, REVIEW_SCHEMA)


def _known(value: float) -> float | None:
    return value if value == value else None


def without_withdrawn(held: Sequence[Review], added: Sequence[Review], withheld: Collection[int]) -> list[Review]:
    """Drops what an export marks as not published, unless it also has the same review as published."""
    withdrawn = set(withheld) - {row.text for row in added}
    return [row for row in held if row.text not in withdrawn]


def merge(held: Sequence[Review], added: Sequence[Review]) -> tuple[list[Review], list[Review], list[Review]]:
    """Returns the held rows that stay, the added rows that are new, and those that take the place of held ones."""
    latest = {row.pair: row for row in sorted((row for row in added if row.user), key=_precedence)}
    before: dict[tuple[str, str], list[Review]] = collections.defaultdict(list)
    for row in held:
        if row.pair in latest:
            before[row.pair].append(row)
    edited = {
        pair: latest[pair]._replace(side=max(row.side for row in rows))
        for pair, rows in before.items()
        if all(_is_edit(latest[pair], row) for row in rows)
    }
    new = [*(row for pair, row in latest.items() if pair not in before), *_new_anonymous(held, added)]
    return [row for row in held if row.pair not in edited], sorted(new), sorted(edited.values())


def _precedence(row: Review) -> tuple[bool, float]:
    """A row with neither rating nor text is a purchase, which leaves a review standing."""
    return row.rating is not None or row.text is not None, -math.inf if row.time is None else row.time


def _is_edit(new: Review, old: Review) -> bool:
    """Whether it says something else, and is no older. A row that only leaves something out says nothing else."""
    if new.rating in (None, old.rating) and new.text in (None, old.text):
        return False
    return not _precedence(old)[0] or new.time is None or old.time is None or new.time >= old.time


def _new_anonymous(held: Sequence[Review], added: Sequence[Review]) -> Iterator[Review]:
    """Rows that agree may be two people's, so each held one answers for one added. A missing date matches any."""
    times: dict[Hashable, collections.Counter[float | None]] = collections.defaultdict(collections.Counter)
    for row in held:
        if not row.user:
            times[row.item, row.rating, row.text][row.time] += 1
    for row in sorted((row for row in added if not row.user), key=lambda row: row.time is None):
        unmatched = times[row.item, row.rating, row.text]
        # No two people write the same long text.
        choices = unmatched if row.time is None or row.long else (row.time, None)
        if found := [time for time in choices if unmatched[time]]:
            unmatched[found[0]] -= not row.long
        else:
            yield row


def with_sides(rows: Sequence[Review], old: Sequence[Review], by_time: bool) -> list[Review]:
    """Holds out what `prepare` would have: a copy of a held-out review and, in a split by time, whatever is later."""
    sides: dict[Hashable, int] = {}
    starts = dict.fromkeys((VALIDATION, TEST), math.inf)
    for row in old:
        if row.side != TRAIN:
            if row.wording:
                sides[_likeness(row)] = max(row.side, sides.get(_likeness(row), TRAIN))
            if by_time and row.time is not None:
                starts[row.side] = min(starts[row.side], row.time)

    def side_of(row: Review) -> int:
        later = (side for side, start in starts.items() if row.time is not None and row.time > start)
        return max(row.side, sides.get(_likeness(row), TRAIN), *later)

    return [row._replace(side=side_of(row)) for row in rows]


def _likeness(row: Review) -> Hashable:
    return row.wording if row.long else (row.user or row.position, row.wording)
