"""Decides whose each event is and whether it is new, for training and updating alike."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.events import EVENT_SCHEMA, NO_EVENTS, ORDER, as_events, labels, marks, relabelled
from exrec_jax.data.corpus.products import with_column
from exrec_jax.data.corpus.reviews import hash_rows
from exrec_jax.data.groups import numbered, places_in_groups
from exrec_jax.data.preparing.catalog import Catalog
from exrec_jax.data.preparing.drops import DropCounts
from exrec_jax.data.preparing.event_exports import EventReader
from exrec_jax.data.preparing.people import GUEST_IDS, guest_id, is_nobody
from exrec_jax.data.preparing.suppression import Suppression
from exrec_jax.data.readers.errors import NeedsPrepareOption
from exrec_jax.data.readers.sources import Conventions
from exrec_jax.data.readers.typed_tables import Frame
from exrec_jax.data.readers.values import is_address, is_gap

log = logging.getLogger(__name__)

_KEY = "event_reading"
_STORED = ("columns", "keep", "roles", "encoding", "date_format", "day_first", "shared_ids")
_KINDS_SHOWN, _ENOUGH_TO_OVERLAP = 8, 10
People = set[tuple[str, str]]
_PLAIN = pa.schema({"user": pa.string(), "item": pa.string(), "kind": pa.string(), "time": pa.float64()})
# Remembered with the first cancelled event, so that until then no new one need be looked up.
_ANY = ""
# What can become of an event, in the order in which it is reported.
EVENT_OUTCOMES = {
    "events added": "events added",
    "events repeated": "events passed over, being held already or cancelled since",
    "events suppressed": "events passed over, being forgotten or removed",
    "events cancelled": "events dropped, being cancelled or refunded since",
    "events dropped": "events dropped with their user or item",
}


class EventLedger:
    """`reviews` are the corpus's, and `held` its events. Without a `suppression`, reading makes one."""

    def __init__(
        self,
        conventions: Conventions,
        reviews: pa.Table,
        suppression: Suppression | None,
        catalog: Catalog | None = None,
        held: pa.Table = NO_EVENTS,
    ) -> None:
        self._conventions, self._reviews, self._held, self._catalog = conventions, reviews, held, catalog
        self._suppression, self._drops = suppression, DropCounts()

    @staticmethod
    def conventions_of(info: Mapping[str, Any]) -> Conventions:
        return Conventions.of({"reading": info[_KEY]} if _KEY in info else {})

    def as_info(self) -> dict[str, Any]:
        stored = {name: getattr(self._conventions, name) for name in _STORED}
        return {_KEY: stored, **(self._suppression.as_info() if self._suppression else {})}

    def read(self, sources: Sequence[str | Frame], shared_ids: Iterable[str], *, needs_dates: bool) -> list[pa.Table]:
        """Returns a table for each export, with its addresses hashed. `shared_ids` stand for nobody in the reviews."""
        known = {side: _names(side, self._reviews, self._held) for side in ("user", "item")}
        items = known["item"] or (self._catalog.ids() if self._catalog else set())
        reader = EventReader(self._conventions, known | {"item": items}, needs_dates)
        exports, shared = reader.read(sources), {*self._conventions.shared_ids, *shared_ids}
        if self._suppression is None:
            # The key follows from the source, so that preparing it twice gives the same corpus.
            said = (pa.table({"": labels(rows[name]).dictionary}) for rows in exports for name in ("address", "user"))
            self._suppression = Suppression({}, hash_rows(said).hex()[:32])
        exports = [_with_hashed_addresses(rows, self._suppression, shared) for rows in exports]
        self._conventions = dataclasses.replace(reader.conventions, shared_ids=sorted(shared))
        self._drops = reader.drops
        log.info("%s", reader.drops.describe())
        return exports

    def enter(self, exports: Sequence[pa.Table]) -> tuple[pa.Table, Counter[str]]:
        """Returns the events that stand, and the counts by `EVENT_OUTCOMES`. The new ones come last.

        An event is known by its user, item, kind and time, and by how many such came before it in its export. So
        exports may overlap, and two guests may buy one thing on one day.
        """
        suppression, held = self._suppression, self._held
        assert suppression is not None
        tables = [held.append_column("void", pa.repeat(False, len(held))), *exports]
        source = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
        rows = pa.concat_tables(table.select([*EVENT_SCHEMA.names, "void"]) for table in tables)
        void, events = rows["void"].to_numpy(), _with_owners(as_events(rows), len(held), people_in(self._reviews))
        barred = marks(events["user"], lambda user: suppression.holds("user", user))
        barred |= marks(events["address"], suppression.holds_address)
        barred |= marks(events["item"], lambda item: suppression.holds("item", item))
        first, cancelled = np.ones(len(events), bool), void
        if sum(map(bool, map(len, tables))) > 1:
            first, cancelled = _matched(events, source, void, suppression)
        is_held, stands = source == 0, first & ~cancelled & ~barred
        counts = {
            "events added": stands & ~is_held,
            "events repeated": ~stands & ~is_held & ~void & ~barred,
            "events suppressed": barred & ~is_held & ~void,
            "events cancelled": cancelled & is_held & ~barred,
            "events dropped": barred & is_held,
        }
        if (stands & ~is_held).any():
            self._report(events.filter(stands & ~is_held))
        return as_events(events.filter(stands)), +Counter({name: int(found.sum()) for name, found in counts.items()})

    def _report(self, new: pa.Table) -> None:
        kinds = sorted(pc.value_counts(new["kind"]).to_pylist(), key=lambda kind: -kind["counts"])[:_KINDS_SHOWN]
        log.info("New events, by kind: %s.", ", ".join(f"{kind['counts']:,} {kind['values']!r}" for kind in kinds))
        if not len(self._held) and ORDER not in _names("kind", new):
            log.warning(
                "Warning: no event is an order, so none keeps its item out of that user's lists. "
                "--event-columns kind= reads them all as orders."
            )
        if guests := int(marks(new["user"], lambda user: not user).sum()):
            log.info(
                "%s are by guests without an address. They count for their items and belong to no user.", f"{guests:,}"
            )
        for side in ("user", "item") if not len(self._held) and not self._catalog else ():
            ours, theirs = _names(side, new), _names(side, self._reviews)
            if min(len(ours), len(theirs)) >= _ENOUGH_TO_OVERLAP and ours.isdisjoint(theirs):
                log.warning(
                    "Warning: the events and the reviews have no %s in common: they have IDs such as %r and %r. If "
                    "those are of two kinds, name another column with --event-columns %s=NAME.",
                    *(side, min(ours), min(theirs), side),
                )

    def refuse_if_empty(self, events: pa.Table) -> None:
        if not len(events):
            raise NeedsPrepareOption(
                f"No event is left.\n{self._drops.describe()}\nIf a wrong column was read, name the right one with "
                "--event-columns; status= there keeps cancelled orders.",
                "--event-columns",
            )


def _names(column: str, *tables: pa.Table) -> set[str]:
    return {name for table in tables for name in labels(table[column]).dictionary.to_pylist()} - {""}


def people_in(*tables: pa.Table) -> People:
    """The distinct (user, hashed address) of the rows that have an address."""
    people = People()
    for table in tables:
        user, address = labels(table["user"]), labels(table["address"])
        has = marks(address, bool)
        pairs = pc.unique(address.indices.to_numpy()[has].astype(np.int64) << 32 | user.indices.to_numpy()[has])
        users, addresses = (
            user.dictionary.take(pairs.to_numpy() & 0xFFFFFFFF),
            address.dictionary.take(pairs.to_numpy() >> 32),
        )
        people.update(zip(users.to_pylist(), addresses.to_pylist(), strict=True))
    return people


def _with_hashed_addresses(export: pa.Table, suppression: Suppression, shared: set[str]) -> pa.Table:
    """Also empties the IDs that stand for nobody, and adds to `shared` any that it finds to."""
    user, address = labels(export["user"]), labels(export["address"])
    shared.update(_crowds(user, address))
    names = ["" if name in shared or _is_nobody(name) else name for name in user.dictionary.to_pylist()]

    def hashed(cells: Sequence[str]) -> list[str]:
        return ["" if _is_nobody(cell) else suppression.address(cell) for cell in cells]

    # An ID that is an address has that address.
    own = pa.array(hashed([name if "@" in name else "" for name in names]), pa.string())
    both = pa.concat_arrays([pa.array(hashed(address.dictionary.to_pylist()), pa.string()), own])
    given = pc.not_equal(both, "").to_numpy(zero_copy_only=False)[address.indices.to_numpy()]
    numbers = np.where(given, address.indices.to_numpy(), len(address.dictionary) + user.indices.to_numpy())
    rows = with_column(export, "address", labels(pa.DictionaryArray.from_arrays(numbers, both)))
    return with_column(rows, "user", relabelled(user, pa.array(names, pa.string())))


def _is_nobody(name: str) -> bool:
    return not name.isdigit() and (is_nobody(name) or is_gap(name) or name in ("(not set)", "undefined"))


def _crowds(user: pa.DictionaryArray, address: pa.DictionaryArray) -> list[str]:
    """Shops give guests the ID 0, which elsewhere is a user's: one with one address, and not by far the busiest."""
    counts, crowds = np.bincount(user.indices.to_numpy()), []
    for name in GUEST_IDS:
        if (number := pc.index(user.dictionary, name).as_py()) >= 0:
            addresses = set(pc.unique(address.filter(user.indices.to_numpy() == number)).to_pylist()) - {""}
            if len(addresses) > 1 or counts[number] > 2 * np.delete(counts, number).max(initial=2):
                crowds.append(name)
    return crowds


def _with_owners(events: pa.Table, held: int, people: People) -> pa.Table:
    """A guest is the customer whose account has that address, or else is known by its hash.

    So is a new user whose ID is an address, unless no account has any other ID beside its address.
    `people` are those of the reviews, and `held` counts the rows that are not new.
    """
    if not (pairs := people_in(events)):
        return events
    earlier = people | people_in(events.slice(0, held))
    named = {(user, address) for user, address in people | pairs if user not in ("", guest_id(address))}
    has_ids = any(not is_address(user) for user, _ in named)
    settled = {pair for pair in named if pair in earlier or not is_address(pair[0])}
    accounts = {address: user for user, address in sorted(() if has_ids else named, reverse=True)}
    accounts |= {address: user for user, address in sorted(settled, reverse=True)}
    user, address = labels(events["user"]), labels(events["address"])
    names, addresses = user.dictionary.to_pylist(), address.dictionary.to_pylist()
    distinct = pa.array(address.indices.to_numpy().astype(np.int64) << 32 | user.indices.to_numpy()).dictionary_encode()
    found = ((names[key & 0xFFFFFFFF], addresses[key >> 32]) for key in distinct.dictionary.to_pylist())
    whose = [
        name if not hashed or (name, hashed) in settled else accounts.get(hashed, guest_id(hashed))
        for name, hashed in found
    ]
    return with_column(events, "user", relabelled(distinct, pa.array(whose, pa.string())))


def _matched(
    events: pa.Table, source: np.ndarray, void: np.ndarray, suppression: Suppression
) -> tuple[np.ndarray, np.ndarray]:
    """Marks the first row of each event, and the rows of those that any export has cancelled, which it remembers."""
    alike = numbered(*(labels(events[name]).indices for name in ("user", "item", "kind")), events["time"])
    place = places_in_groups(alike * (source.max() + 1) + source, void)
    event = numbered(alike, place)
    first = np.diff(np.maximum.accumulate(event), prepend=-1) > 0
    cancelled = np.bincount(event, void).astype(bool)[event]

    def names(chosen: np.ndarray) -> list[str]:
        rows = events.select(["user", "item", "kind", "time"]).filter(chosen).cast(_PLAIN).to_pydict().values()
        return [repr(row) for row in zip(*rows, place[chosen].tolist(), strict=True)]

    # Without a time, the next order of that item would be taken for the cancelled one.
    dated = events["time"].is_valid().to_numpy()
    if suppression.holds("event", _ANY):
        fresh = first & dated & (source > 0)
        cancelled[fresh] |= np.array([suppression.holds("event", name) for name in names(fresh)], bool)
    if gone := names(first & dated & cancelled & ~void):
        suppression.add("event", [_ANY, *gone])
    return first, cancelled
