"""Decides whose each event is and whether it is new, for training and updating alike."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.events import EVENT_SCHEMA, NO_EVENTS, ORDER, as_events, labels, marks, names_in, relabelled
from exrec_jax.data.corpus.products import pair_keys, with_column
from exrec_jax.data.corpus.reviews import hash_rows
from exrec_jax.data.groups import firsts, numbered, places_in_groups
from exrec_jax.data.preparing.event_exports import REFUND, EventReader, is_unset
from exrec_jax.data.preparing.people import GUEST_IDS, is_nobody
from exrec_jax.data.preparing.suppression import GUEST_PATTERN, Suppression, guest_id
from exrec_jax.data.readers.errors import NeedsPrepareOption
from exrec_jax.data.readers.sources import Conventions
from exrec_jax.data.readers.typed_tables import Frame

log = logging.getLogger(__name__)

_KEY = "event_reading"
_STORED = ("columns", "keep", "roles", "encoding", "date_format", "day_first", "shared_ids")
_KINDS_SHOWN, _ENOUGH_TO_OVERLAP = 8, 10
_PEOPLE = pa.schema({"user": pa.string(), "address": pa.string()})
# What can become of an event, in the order in which it is reported.
EVENT_OUTCOMES = {
    "events added": "events added",
    "events repeated": "events passed over, being held already, or cancelled or refunded",
    "events suppressed": "events passed over, being forgotten or removed",
    "events cancelled": "events dropped, being cancelled or refunded since",
    "events dropped": "events dropped with their user or item",
}


def event_conventions(info: Mapping[str, Any]) -> Conventions:
    """How the corpus with this `info` reads events."""
    return Conventions.of({"reading": info[_KEY]} if _KEY in info else {})


class EventLedger:
    """`held` are a corpus's events, and `shared` the IDs that stand for nobody in its reviews.

    `people` has each distinct user and hashed address of the held and the new events.
    """

    def __init__(
        self,
        sources: Sequence[str | Frame],
        reader: EventReader,
        suppression: Suppression | None,
        shared: Iterable[str],
        held: pa.Table = NO_EVENTS,
    ) -> None:
        exports, self._drops = reader.read(sources), reader.drops
        if suppression is None:
            # The key follows from the source, so that preparing it twice gives the same corpus.
            said = (pa.table({"": labels(rows[name]).dictionary}) for rows in exports for name in _PEOPLE.names)
            suppression = Suppression({}, hash_rows(said).hex()[:32])
        tables = [held.append_column("void", pa.repeat(False, len(held)))]
        tables += [_with_hashed_addresses(export, suppression) for export in exports]
        rows = pa.concat_tables(table.select([*EVENT_SCHEMA.names, "void"]) for table in tables)
        self._source = np.repeat(np.arange(len(tables), dtype=np.int32), list(map(len, tables)))
        self._void, events = rows["void"].to_numpy(), as_events(rows)
        user = labels(events["user"])
        self.shared = {*reader.conventions.shared_ids, *shared, *_crowds(user, labels(events["address"]))}
        self._events = with_column(events, "user", relabelled(user, _without(user.dictionary, self.shared)))
        self._conventions = dataclasses.replace(reader.conventions, shared_ids=sorted(self.shared))
        self.suppression, self.people, self.items = suppression, _people_in(self._events), labels(events["item"])

    def as_info(self) -> dict[str, Any]:
        stored = {name: getattr(self._conventions, name) for name in _STORED}
        return ({_KEY: stored} if len(self._events) else {}) | self.suppression.as_info()

    def accounts(self, addresses: Iterable[str]) -> dict[str, str]:
        """Maps the guests who have these hashed addresses to the accounts that have ordered under them."""
        wanted = pa.array(set(addresses) - {""}, pa.string())
        accounts = _accounts(self.people.filter(pc.is_in(self.people["address"], wanted)))
        pairs = ((row["user"], guest_id(row["address"])) for row in accounts.to_pylist()[::-1])
        return {guest: user for user, guest in pairs if "@" not in user and not self.suppression.holds("user", user)}

    def enter(self, reviews: pa.Table) -> tuple[pa.Table, Counter[str]]:
        """Returns the events that stand, the new ones last, and the counts by `EVENT_OUTCOMES`.

        An event is known by its user, item, kind and time, and by how many such came before it in its export. So
        exports may overlap, and two guests may buy one thing on one day.
        """
        suppression, is_held, void = self.suppression, self._source == 0, self._void
        events = _with_owners(self._events, int(is_held.sum()), reviews)
        barred = marks(events["user"], lambda user: suppression.holds("user", user))
        barred |= marks(events["address"], suppression.holds_address)
        barred |= marks(events["item"], lambda item: suppression.holds("item", item))
        refunds = marks(events["kind"], REFUND.__eq__)
        first, cancelled = _matched(events, self._source, void, _refunded(events, refunds & ~void), suppression)
        stands, offered = first & ~cancelled & ~barred & ~refunds, ~is_held & ~void & ~refunds
        counts = {
            "events added": stands & offered,
            "events repeated": ~stands & offered & ~barred,
            "events suppressed": barred & offered,
            "events cancelled": cancelled & is_held & ~barred,
            "events dropped": barred & is_held,
        }
        events = as_events(events.filter(stands))
        if len(events) and not is_held.any():
            _report(events)
        return events, +Counter({name: int(found.sum()) for name, found in counts.items()})

    def none_left(self) -> NeedsPrepareOption:
        return NeedsPrepareOption(
            f"No event is left.\n{self._drops.describe()}\nIf a wrong column was read, name the right one with "
            "--event-columns; status= there keeps cancelled orders.",
            "--event-columns",
        )


def _report(events: pa.Table) -> None:
    kinds = sorted(pc.value_counts(events["kind"]).to_pylist(), key=lambda kind: -kind["counts"])
    log.info("Events by kind: %s.", ", ".join(f"{k['counts']:,} {k['values']!r}" for k in kinds[:_KINDS_SHOWN]))
    if all(kind["values"] != ORDER for kind in kinds):
        log.warning(
            "Warning: no event is an order, so none keeps its item out of that user's lists. "
            "--event-columns kind= reads them all as orders."
        )
    if guests := int(marks(events["user"], "".__eq__).sum()):
        log.info("%s are by guests without an address. They count for their items and no user.", f"{guests:,}")


def warn_if_apart(side: str, events: pa.Table, reviews: pa.Table) -> None:
    ours, theirs = names_in(side, events), names_in(side, reviews)
    if min(len(ours), len(theirs)) >= _ENOUGH_TO_OVERLAP and ours.isdisjoint(theirs):
        log.warning(
            "Warning: the events and the reviews have no %s in common: they have IDs such as %r and %r. If those "
            "are of two kinds, name another column with --event-columns %s=NAME%s.",
            *(side, min(ours), min(theirs), side, ", or give --items a catalogue that has both" * (side == "item")),
        )


def _people_in(table: pa.Table) -> pa.Table:
    pair = numbered(*(labels(table[name]).indices for name in _PEOPLE.names))
    return table.select(_PEOPLE.names).take(firsts(pair)).cast(_PEOPLE)


def _accounts(people: pa.Table) -> pa.Table:
    """Those who have both an address and an ID of their own."""
    is_guest = pc.match_substring_regex(people["user"], f"^({'|'.join(GUEST_IDS)}|{GUEST_PATTERN}|)$")
    return people.filter(pc.and_not(pc.not_equal(people["address"], ""), is_guest))


def _without(names: pa.Array, gone: Collection[str]) -> pa.Array:
    return pc.if_else(pc.is_in(names, pa.array(gone, pa.string())), "", names)


def _with_hashed_addresses(export: pa.Table, suppression: Suppression) -> pa.Table:
    """Also empties the words for nobody. An ID that is an address has that address."""

    def named(column: pa.DictionaryArray) -> list[str]:
        names = column.dictionary.to_pylist()
        return ["" if not name.isdigit() and (is_nobody(name) or is_unset(name)) else name for name in names]

    user, address = labels(export["user"]), labels(export["address"])
    users = named(user)
    # The hash of a bare visitor's ID would be that of the user with the same number.
    seconds = [name and suppression.address(name if "@" in name else f"visitor {name}") for name in named(address)]
    own = [suppression.address(name) if "@" in name else "" for name in users]
    export = with_column(export, "user", relabelled(user, pa.array(users, pa.string())))
    has_own = np.array(list(map(bool, own)), bool)[user.indices.to_numpy()]
    return with_column(export, "address", _either(has_own, (user, own), (address, seconds)))


def _either(first: np.ndarray, *options: tuple[pa.DictionaryArray, Sequence[str] | pa.Array]) -> pa.DictionaryArray:
    """Takes the marked rows from the first of two columns, and the rest from the second. Each comes with new labels."""
    (one, names), (other, others) = options
    numbers = np.where(first, one.indices.to_numpy(), len(names) + other.indices.to_numpy())
    both = pa.concat_arrays([pa.array(each, pa.string()) for each in (names, others)])
    return labels(pa.DictionaryArray.from_arrays(numbers, both))


def _crowds(user: pa.DictionaryArray, address: pa.DictionaryArray) -> list[str]:
    """Shops give guests the ID 0, which elsewhere is a user's: one with one address, and not by far the busiest."""
    counts, crowds = np.bincount(user.indices.to_numpy()), []
    for name in GUEST_IDS:
        if (number := pc.index(user.dictionary, name).as_py()) >= 0:
            addresses = set(pc.unique(address.filter(user.indices.to_numpy() == number)).to_pylist()) - {""}
            if len(addresses) > 1 or counts[number] > 2 * np.delete(counts, number).max(initial=2):
                crowds.append(name)
    return crowds


def _with_owners(events: pa.Table, held: int, reviews: pa.Table) -> pa.Table:
    """A guest is the customer whose account has that address, or else is known by its hash.

    So is a new user whose ID is an address, unless that is the only kind of ID that comes with one.
    `held` counts the rows that are not new.
    """
    user, address = labels(events["user"]), labels(events["address"])
    lacks_id = pc.match_substring_regex(user.dictionary, f"@|^({GUEST_PATTERN}|)$").to_numpy(zero_copy_only=False)
    if not (unowned := lacks_id[user.indices.to_numpy()] & marks(address, bool)).any():
        return events
    *earlier, new = (_accounts(_people_in(table)) for table in (reviews, events.slice(0, held), events.slice(held)))
    is_id = ~pc.match_substring(pc.field("user"), "@")
    has_ids = any(len(table.filter(is_id)) for table in (*earlier, new))
    accounts = pa.concat_tables([*earlier, new.filter(is_id) if has_ids else new])
    owners = accounts["user"].take(pc.index_in(address.dictionary, accounts["address"])).combine_chunks()
    owners = pc.coalesce(owners, pa.array(map(guest_id, address.dictionary.to_pylist()), pa.string()))
    return with_column(events, "user", _either(unowned, (address, owners), (user, user.dictionary)))


def _refunded(events: pa.Table, refunds: np.ndarray) -> np.ndarray:
    """Marks the orders that a refund takes back: those of its user and item, unless they are dated later."""
    if not refunds.any():
        return refunds
    [key], time = pair_keys([events]), events["time"].to_numpy()
    pair, until = numbered(key), np.full(len(key), -np.inf)
    np.maximum.at(until, pair[refunds], np.nan_to_num(time[refunds], nan=np.inf))
    return np.asarray(marks(events["kind"], ORDER.__eq__) & (key >= 0) & (np.nan_to_num(time) <= until[pair]))


def _matched(
    events: pa.Table, source: np.ndarray, void: np.ndarray, refunded: np.ndarray, suppression: Suppression
) -> tuple[np.ndarray, np.ndarray]:
    """Marks the first row that stands of each event, and the rows of those cancelled since, which it remembers."""
    if not len(events) or (source[0] == source[-1] and not refunded.any()):
        return ~void, refunded
    alike = numbered(*(labels(events[name]).indices for name in ("user", "item", "kind")), events["time"])
    # A payment that failed may be tried again on the same day, so the rows that stand come first.
    place = places_in_groups(alike * (int(source[-1]) + 1) + source, void)
    event, row, start = numbered(alike, place), np.arange(len(events)), np.full(len(events), len(events))
    np.minimum.at(start, event[~void], row[~void])
    first, cancelled = row == start[event], np.bincount(event, refunded | (void & (row > start[event])))[event] > 0

    def names(chosen: np.ndarray) -> Iterator[str]:
        rows = events.select(["user", "item", "kind", "time"]).filter(chosen).to_pydict().values()
        return map(repr, zip(*rows, place[chosen].tolist(), strict=True))

    # Without a time, the next order of that item would be taken for the cancelled one.
    dated = first & events["time"].is_valid().to_numpy()
    suspect = dated & (source > 0) & marks(events["user"], lambda user: suppression.holds("canceller", user))
    cancelled[suspect] |= np.array([suppression.holds("event", name) for name in names(suspect)], bool)
    gone = dated & cancelled
    suppression.add("canceller", events["user"].filter(gone).to_pylist())
    suppression.add("event", names(gone))
    return first, cancelled
