"""Which rows are one review, and which of them stands. Training and updating both enter their exports here.

Rows with one ID are one review. Where either has no ID of its own, so are those of one user and item. A row with
neither is known by its item, date and words.
"""

import collections
import dataclasses
import difflib
import html
import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from exrec_jax.data.corpus.review_ids import is_own_id, wording_of
from exrec_jax.data.corpus.reviews import IDENTIFIED_SCHEMA
from exrec_jax.data.preparing import drops as reasons
from exrec_jax.data.preparing.people import loosely
from exrec_jax.data.preparing.reviews import Reviews, State, row_hashes, whole_tables
from exrec_jax.data.preparing.suppression import Suppression, guest_id
from exrec_jax.data.readers.dates import DAY
from exrec_jax.data.readers.errors import NeedsPrepareOption

_FOREVER = 1e18
# Time zones differ by whole quarters of an hour.
_ZONE_STEP = 900
_WORDS_IN_A_TRACE = 4
_DOUBTFUL = (State.WAITING, State.UNSELECTED)
# What a moderator leaves in the place of a word.
_BLOT = re.compile(r"\[.*?\]|<.*?>|\S*[*█]\S*|\b(?:x{3,}|redacted|removed)\b")


class Row(NamedTuple):
    """A row of `IDENTIFIED_SCHEMA`, with None for NaN. `position` orders it among all rows, held or added."""

    user: str
    item: str
    rating: float | None
    text: str
    time: float | None
    split: str
    review: str
    address: str
    wording: int
    position: int
    state: int = State.PUBLISHED

    @property
    def has_own_id(self) -> bool:
        return is_own_id(self.review)

    @property
    def is_long(self) -> bool:
        return wording_of(self.text)[1]

    @property
    def is_timed_to_the_second(self) -> bool:
        return self.time is not None and self.time % 60 != 0

    @property
    def day(self) -> float | None:
        return None if self.time is None else self.time // DAY


def rows_of(table: pa.Table, positions: Iterable[int]) -> list[Row]:
    columns = table.select(IDENTIFIED_SCHEMA.names).to_pydict()
    for name in ("rating", "time"):
        columns[name] = [None if math.isnan(value) else value for value in columns[name]]
    states = table["state"].to_pylist() if "state" in table.column_names else [State.PUBLISHED] * len(table)
    return [Row(*cells) for cells in zip(*columns.values(), map(int, positions), states, strict=True)]


class Ledger:
    """`rows` are the reviews that stand, each under the position at which it was first entered."""

    def __init__(self, held: Iterable[Row], suppression: Suppression) -> None:
        self.rows: dict[int, Row] = {}
        self._suppression = suppression
        self._by_id: dict[str, int] = {}
        self._by_pair: dict[tuple[str, str], list[int]] = collections.defaultdict(list)
        for row in held:
            self._put(row.position, row)

    def enter(
        self, export: Iterable[Row], roles: Iterable[str] = ("rating", "text"), outdated: Collection[int] = ()
    ) -> Counter[str]:
        """Returns how many rows had each outcome.

        `roles` are those that the export has columns for, and `outdated` is what `outdated_states` says of it.
        """
        rows = sorted(export, key=lambda row: (row.state in _DOUBTFUL, row.time or -math.inf, row.state, row.position))
        partners, rated, worded = self._partners(rows), "rating" in roles, "text" in roles
        counts: Counter[str] = Counter()
        repeats: dict[Hashable, int] = {}
        published: set[int] = set()
        for row in rows:
            counts["edited"] += self._drop_earlier_of_pair(row)
            repeat, takedown = _repeat_keys(row)
            found = self._find(row), partners.get(row.position), repeats.get(takedown if row.state else repeat)
            slot = next((slot for slot in found if slot in self.rows), None)
            if row.state == State.PUBLISHED:
                counts[self._publish(row, slot, rated, worded)] += 1
                published.add(slot := row.position if slot is None else slot)
                repeats |= {key: slot for key in (repeat, takedown) if key}
            elif not (row.state in _DOUBTFUL and slot in published):
                counts["withdrawn"] += self._take_down(row, slot, row.state in outdated)
        return counts

    def withdraw(self, slot: int) -> None:
        """Drops a review, and keeps out every version of it, however late."""
        self._bar(row := self._drop(slot), _FOREVER, _FOREVER)
        if not (row.user or row.has_own_id or row.time is None):  # Edited, it would be known by its day and stars.
            for name in _names(row, with_words=True):
                self._suppression.bar(f"{name} rated {row.rating}", _FOREVER)

    def _publish(self, row: Row, slot: int | None, rated: bool, worded: bool) -> str:
        if slot is None:
            if self._is_barred(row):
                return "barred"
            self._put(row.position, row)
            return "added"
        held = self.rows[slot]
        identity = {"review": row.review if row.has_own_id else held.review, "address": row.address or held.address}
        moved = row.has_own_id and held.has_own_id and (row.user, row.item) != (held.user, held.item)
        if not moved and row.rating in (None, held.rating) and (row.text == held.text or not worded):
            self._drop(slot)
            self._put(slot, held._replace(**identity))  # type: ignore[arg-type]
            return "repeated"
        # A row with neither rating nor text is a purchase, which leaves a review standing.
        is_purchase = rated and row.rating is None and not row.text and not row.has_own_id
        if is_purchase or (_is_before(row, held) and (held.rating is not None or held.text)):
            return "repeated"
        if self._is_barred(row):
            return "barred"
        if not _is_before(held, row):  # No date would tell the old version from the new, were it to come again.
            for name in _names(held, with_words=True):
                self._suppression.bar(f"{name} {_version(held)}", held.time or _FOREVER)
        if row.wording != held.wording:
            self._bar_traces(held)
        self._drop(slot)
        user = row.user if moved else held.user
        self._put(slot, row._replace(user=user, split=held.split, **identity))  # type: ignore[arg-type]
        return "edited"

    def _take_down(self, row: Row, slot: int | None, outdated: bool) -> bool:
        """Drops what the shop withholds. A review that only waits for a moderator may come back."""
        held = None if slot is None else self.rows[slot]
        if held and _is_other_version(row, held):
            held = None
        latest = max(filter(None, (row.time, held and held.time)), default=None)
        if row.state == State.REJECTED:
            for version in filter(None, (row, held)):
                self._bar(version, latest or (_FOREVER if version.has_own_id else None), latest or _FOREVER)
        elif held:
            # Once a review has gone back to wait, its approval may as well be the row that comes again.
            recalled = f"recalled {held.item} {held.wording}"
            if outdated and not self._suppression.barred_until(recalled):
                return False
            self._suppression.bar(recalled, _FOREVER)
            self._bar(held, held.time and held.time - 1, None if row.state == State.WAITING else latest or _FOREVER)
        if held and slot is not None:
            self._drop(slot)
        return bool(held)

    def _bar(self, row: Row, any_words_until: float | None, these_words_until: float | None) -> None:
        if any_words_until:
            for name in _names(row):
                self._suppression.bar(name, any_words_until)
        if these_words_until:
            for name in _names(row, with_words=True):
                # An export in another time zone may date the same words some hours later.
                self._suppression.bar(f"{name} {row.wording or _version(row)}", these_words_until + DAY - 1)
            self._bar_traces(row)

    def _bar_traces(self, row: Row) -> None:
        self._suppression.add("taken down", traces(row))

    def _is_barred(self, row: Row) -> bool:
        """A row without a date is known only by its words, unless its review is barred for ever."""
        until = self._suppression.barred_until
        if not (row.user or row.has_own_id) and self._suppression.holds_any("taken down", traces(row, sought=True)):
            return True
        by_words = (
            until(f"{name} {said}")
            for name in _names(row, with_words=True, sought=True)
            for said in (row.wording, _version(row), f"rated {row.rating}")
        )
        if any(time and (row.time or 0) <= time for time in by_words):
            return True
        return any(time and (row.time or _FOREVER) <= time for time in map(until, _names(row, sought=True)))

    def _find(self, row: Row) -> int | None:
        if not row.has_own_id:
            slots = self._by_pair.get((row.user, row.item), ())
            return max(slots, key=lambda slot: (self.rows[slot].text == row.text, self._age(slot)), default=None)
        if (slot := self._by_id.get(row.review)) is not None:
            _check_same_review(row, self.rows[slot])
        return slot

    def _partners(self, rows: Sequence[Row]) -> dict[int, int]:
        """Pairs rows that nothing names with held ones. Rows that agree may be two people's, so each answers once."""
        found = {row.position: self._find(row) for row in rows} if self.rows else {}
        free, partners = self.rows.keys() - set(found.values()), {}
        rows = [row for row in rows if found.get(row.position, 0) is None]
        for key, fits in _LIKENESSES:
            alike = collections.defaultdict(list)
            for slot in sorted(free) if rows else ():
                alike[key(self.rows[slot])].append(slot)
            for row in rows:
                for slot in (slots := alike[key(row)]):
                    if not (row.has_own_id and self.rows[slot].has_own_id) and fits(row, self.rows[slot]):
                        partners[row.position] = slot
                        slots.remove(slot)
                        free.remove(slot)
                        break
            rows = [row for row in rows if row.position not in partners]
        return partners

    def _drop_earlier_of_pair(self, row: Row) -> int:
        """A source that came split may have left a user with two reviews of an item, and no IDs to tell them by."""
        slots = () if row.has_own_id else self._by_pair.get((row.user, row.item), ())
        earlier = sorted((slot for slot in slots if not self.rows[slot].has_own_id), key=self._age)[:-1]
        return len(list(map(self._drop, earlier)))

    def _age(self, slot: int) -> tuple[float, int]:
        return self.rows[slot].time or -math.inf, slot

    def _put(self, slot: int, row: Row) -> None:
        self.rows[slot], self._by_id[row.review] = row, slot
        if row.user:
            self._by_pair[row.user, row.item].append(slot)

    def _drop(self, slot: int) -> Row:
        row = self.rows.pop(slot)
        self._by_id.pop(row.review, None)
        if row.user:
            self._by_pair[row.user, row.item].remove(slot)
        return row


def _names(row: Row, *, with_words: bool = False, sought: bool = False) -> list[str]:
    """The names under which a review is barred, or those under which a bar on it is `sought`.

    A day names an anonymous review only `with_words`. Two reviews with IDs of their own may share a user and an item,
    so one never bars the other.
    """
    people = [*filter(None, [loosely(row.user), row.address and guest_id(row.address)])]
    if not people and (with_words or row.is_timed_to_the_second):
        people = [f"nobody at {row.day if with_words else row.time}"]
    if not row.has_own_id:
        return [f"{kind} {who} {row.item}" for kind in ("without ID", "with ID")[: 1 + sought] for who in people]
    return [f"ID {row.review}", *(f"{'without' if sought else 'with'} ID {who} {row.item}" for who in people)]


def traces(row: Row, *, sought: bool = False) -> Iterator[str]:
    """What a review is known by when its author is gone from it, or is `sought` under: its item, words and date.

    Another export may give the date in another zone, or none. Many people write the same few words, so those need one.
    """
    text = html.unescape(re.sub(r"</?[a-z][^<>]*>", " ", row.text))
    if not (wording := wording_of(text)[0]):
        return
    moments = [f"day {row.day}"]
    if row.time is not None and row.time % _ZONE_STEP:
        moments.append(f"clock {row.time % _ZONE_STEP:.0f}")
    if len(text.split()) >= _WORDS_IN_A_TRACE:
        moments.append("day None" if sought and row.time is not None else "any day")
    yield from (f"{loosely(row.item)} {wording} {moment}" for moment in moments)


def _version(row: Row) -> str:
    return f"{bool(row.user)} {row.item} {row.rating} {row.text}"


def _is_before(row: Row, other: Row) -> bool:
    return row.time is not None and other.time is not None and row.time < other.time


def _is_other_version(withheld: Row, held: Row) -> bool:
    """Whether the shop withholds something else than what is held: an earlier text, or another kind of row."""
    other_words = withheld.wording not in (0, held.wording)
    if withheld.state == State.UNSELECTED and not withheld.has_own_id and other_words:
        return withheld.time != held.time
    return _is_before(withheld, held) and (other_words or not (withheld.day == held.day or _at_once(withheld, held)))


def _at_once(row: Row, other: Row) -> bool:
    """Whether two dates may be one, in two time zones or after a spreadsheet has cut off the time of day."""
    if row.time is None or other.time is None:
        return True
    apart = abs(row.time - other.time)
    return apart < DAY and 0 in (apart % _ZONE_STEP, row.time % DAY, other.time % DAY)


def _repeat_keys(row: Row) -> tuple[Hashable, Hashable]:
    """What an anonymous row shares with its repeat, and with its takedown, in the same export."""
    if row.user or row.has_own_id or not row.wording:
        return None, None
    when = "any time" if row.is_long else row.time
    return when and (row.item, row.wording, when, row.rating), (row.item, row.wording, row.time)


def _check_same_review(row: Row, held: Row) -> None:
    other_user = not (row.user and row.user == held.user)
    other_place = row.item != held.item or (row.user and held.user and row.time != held.time)
    if row.wording != held.wording and row.item and other_user and other_place:
        raise NeedsPrepareOption(
            f"Two different reviews have the ID {row.review!r}, of the items {held.item!r} and {row.item!r}. If that "
            "column only numbers the rows, ignore it with --columns review=, or name the right one.",
            "--columns",
        )


def _is_redaction(row: Row, held: Row) -> bool:
    """Whether an anonymous row is the held one of its item and date with words struck out, or a few changed.

    A takedown may have lost its name and words too.
    """
    if row.user or held.user:
        return not row.user and row.is_timed_to_the_second and bool(row.state) and not row.wording
    if row.time is None and not _BLOT.search(row.text.lower()):
        return False
    if row.is_timed_to_the_second:
        return True
    if row.rating not in (None, held.rating) or not held.text:
        return False
    new, old = (re.findall(r"\w+", _BLOT.sub(" ", text.lower())) for text in (row.text, held.text))
    matcher = difflib.SequenceMatcher(None, new, old, autojunk=False)
    shared = sum(block.size for block in matcher.get_matching_blocks())
    return (shared == len(new) and (shared > 2 or (not shared and row.time is not None))) or (
        shared >= 6 and matcher.ratio() >= 0.8
    )


# The surest first: what two rows must share to be one review, and what else must hold.
_LIKENESSES: tuple[tuple[Callable[[Row], Hashable], Callable[[Row, Row], object]], ...] = (
    (lambda row: (loosely(row.user), row.item, row.wording, row.rating, row.time), lambda row, held: True),
    (
        lambda row: (loosely(row.user), row.item, row.wording, row.rating),
        lambda row, held: _at_once(row, held) or row.is_long,
    ),
    (lambda row: (row.user, row.item), lambda row, held: row.user),
    # Shops take the name off a review as they take it down.
    (
        lambda row: (row.item, row.time, row.wording),
        lambda row, held: row.wording and not (row.user and held.user) and (row.state or row.is_long),
    ),
    (lambda row: (row.item, row.time), _is_redaction),
)


def outdated_states(reviews: Reviews, rows: np.ndarray) -> list[State]:
    """Remembers the export that these rows are. If it has come before, returns the states that an approval outranks.

    A hidden review may have been approved and hidden again. So that mark holds where the shop's exports have differed
    in nothing but their marks, or where this one holds nothing that is published.
    """
    state, until = reviews.state[rows], reviews.suppression.barred_until
    items = np.array([zlib.crc32(name.encode()) for name in reviews.item_names.to_pylist()], np.int64)
    times = np.nan_to_num(reviews.time[rows]).astype(np.int64)
    said = row_hashes(reviews.wording[rows], state == State.REJECTED, items[reviews.item[rows]], times)
    export = f"export {said.sum()}"
    marked, versions = f"{export} {(said * (2 * state + 1)).sum()}", until(export) or 0
    if until(marked):
        is_old = versions == 1 and State.PUBLISHED in state
        return [State.WAITING, State.HIDDEN, State.UNSELECTED] if is_old else [State.WAITING]
    if versions or np.isin(state, (*_DOUBTFUL, State.HIDDEN)).any():
        reviews.suppression.bar(marked, _FOREVER)
        reviews.suppression.bar(export, versions + 1)
    return []


def settle(reviews: Reviews) -> Reviews:
    """Enters each source as an export, and leaves only the rows that stand as `kept`."""
    named, withheld = ~reviews.anonymous, reviews.state != State.PUBLISHED
    ids = np.fromiter(map(hash, reviews.review), np.int64, len(named))
    # Nearly every row is a review by itself, and need not be looked at.
    contested = withheld | (reviews.anonymous & reviews.source.any())
    for key, counts in (
        (ids, reviews.review != ""),
        (row_hashes(reviews.user, reviews.item), named),
        (row_hashes(reviews.item, reviews.wording), reviews.wording != 0),
    ):
        _, group, sizes = np.unique(key[counts], return_inverse=True, return_counts=True)
        contested[counts] |= sizes[group] > 1
    ledger, kept = Ledger((), reviews.suppression), ~contested
    for source in np.unique(reviews.source[contested]):
        chosen = contested & (reviews.source == source)
        export = rows_of(pa.concat_tables(whole_tables(reviews, chosen)), np.flatnonzero(chosen))
        ledger.enter(export, reviews.roles_of_sources[source], outdated_states(reviews, reviews.source == source))
    for row in ledger.rows.values():
        kept[row.position], reviews.review[row.position], reviews.address[row.position] = True, row.review, row.address
    reviews.set_aside(~kept, reasons.REPLACED)
    reviews.rating[~kept] = np.nan
    return dataclasses.replace(reviews, kept=kept)
