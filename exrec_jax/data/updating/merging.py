"""Tells an export's new reviews from those that are held already, and from edits of those."""

import collections
import math
from collections.abc import Collection, Hashable, Iterator, Sequence

from exrec_jax.data.preparing.splits import TEST, TRAIN, VALIDATION
from exrec_jax.data.updating.rows import Row


def without_withdrawn(held: Sequence[Row], added: Sequence[Row], withheld: Collection[int]) -> list[Row]:
    """Drops what an export marks as not published, unless it also has the same review as published."""
    withdrawn = set(withheld) - {row.text for row in added}
    return [row for row in held if row.text not in withdrawn]


def merge(held: Sequence[Row], added: Sequence[Row]) -> tuple[list[Row], list[Row], list[Row]]:
    """Returns the held rows that stay, the added rows that are new, and those that take the place of held ones."""
    latest = {row.pair: row for row in sorted((row for row in added if row.user), key=_precedence)}
    before: dict[tuple[str, str], list[Row]] = collections.defaultdict(list)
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


def _precedence(row: Row) -> tuple[bool, float]:
    """A row with neither rating nor text is a purchase, which leaves a review standing."""
    return row.rating is not None or row.text is not None, -math.inf if row.time is None else row.time


def _is_edit(new: Row, old: Row) -> bool:
    """Whether it says something else, and is no older. A row that only leaves something out says nothing else."""
    if new.rating in (None, old.rating) and new.text in (None, old.text):
        return False
    return not _precedence(old)[0] or new.time is None or old.time is None or new.time >= old.time


def _new_anonymous(held: Sequence[Row], added: Sequence[Row]) -> Iterator[Row]:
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


def with_sides(rows: Sequence[Row], old: Sequence[Row], by_time: bool) -> list[Row]:
    """Holds out what `prepare` would have: a copy of a held-out review and, in a split by time, whatever is later."""
    sides: dict[Hashable, int] = {}
    starts = dict.fromkeys((VALIDATION, TEST), math.inf)
    for row in old:
        if row.side != TRAIN:
            if row.wording:
                sides[_likeness(row)] = max(row.side, sides.get(_likeness(row), TRAIN))
            if by_time and row.time is not None:
                starts[row.side] = min(starts[row.side], row.time)

    def side_of(row: Row) -> int:
        later = (side for side, start in starts.items() if row.time is not None and row.time > start)
        return max(row.side, sides.get(_likeness(row), TRAIN), *later)

    return [row._replace(side=side_of(row)) for row in rows]


def _likeness(row: Row) -> Hashable:
    return row.wording if row.long else (row.user or row.position, row.wording)
