"""Forgotten users, removed items and withdrawn reviews: checks their IDs, and keeps them out of every later export."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.preparing.ledger import Row, rows_of, traces
from exrec_jax.data.preparing.people import GUEST_IDS, loosely
from exrec_jax.data.preparing.suppression import Suppression, guest_id
from exrec_jax.data.readers.values import as_label
from exrec_jax.system.errors import InputError

log = logging.getLogger(__name__)

_FLAGS = {"user": "--forget", "item": "--remove", "review": "--withdraw"}
_MOST_NAMED = 5


def _having(table: pa.Table, wanted: Mapping[str, Iterable[str | int]]) -> np.ndarray:
    found = np.zeros(len(table), bool)
    for name, values in wanted.items():
        if distinct := set(filter(None, values)):
            found |= pc.is_in(table[name], pa.array(distinct, table[name].type)).to_numpy()
    return found


def rows_with(reviews: pa.Table, **wanted: Iterable[str | int]) -> list[Row]:
    """The rows that have any of these values, by column. An empty value matches nothing."""
    found = _having(reviews, wanted)
    return rows_of(reviews.filter(found), np.flatnonzero(found))


def _people_with(people: pa.Table, **wanted: Iterable[str]) -> list[tuple[str, str]]:
    return [(row["user"], row["address"]) for row in people.filter(_having(people, wanted)).to_pylist()]


def as_ids(typed: Iterable[str]) -> list[str]:
    """The blank lines of a list are no IDs. An address may be pasted as a mail program writes it."""
    names = (re.sub(r"^(?:[^<>]*<|mailto:)([^<>@\s]+@[^<>@\s]+)>?$", r"\1", as_label(name)) for name in typed)
    return list(dict.fromkeys(filter(None, names)))


def check_ids(
    asked: Mapping[str, Sequence[str]],
    tables: Sequence[pa.Table],
    suppression: Suppression,
    *,
    only_ids: bool,
) -> None:
    """`asked` is by column. An unknown ID is a warning, since its reviews may yet arrive, unless all are unknown."""

    def column(name: str) -> pa.ChunkedArray:
        found = (table[name] for table in tables if name in table.column_names)
        return pa.chunked_array([chunk for each in found for chunk in each.chunks], pa.string())

    told, count = [], 0
    for kind, names in asked.items():
        by_address = {name: suppression.address(name) for name in names if kind == "user" and "@" in name}
        known = set(_among(column(kind), names))
        addresses = set(_among(column("address"), by_address.values()))
        known |= {name for name, hashed in by_address.items() if hashed in addresses}
        if unknown := [name for name in names if name not in known and not suppression.holds(kind, name)]:
            _refuse_slips(kind, unknown, set(pc.unique(column(kind)).to_pylist()) - {"", *names}, known)
            more = f" and {len(unknown) - _MOST_NAMED:,} more" if len(unknown) > _MOST_NAMED else ""
            listed = ", ".join(map(repr, unknown[:_MOST_NAMED]))
            lacks = "no review has the ID" if kind == "review" else f"no review or event has the {kind}"
            told.append(f"{_FLAGS[kind]}: {lacks} {listed}{more}.")
            count += len(unknown)
    if told and only_ids and count == sum(map(len, asked.values())):
        raise InputError(f"{' '.join(told)} That leaves nothing to update. Give the IDs as the exports have them.")
    if told:
        log.warning("Warning: %s Any that arrives later is kept out.", " ".join(told))


def _among(column: pa.ChunkedArray, values: Iterable[str]) -> list[str]:
    return list(pc.unique(column.filter(pc.is_in(column, pa.array(values, pa.string())))).to_pylist())


def _refuse_slips(kind: str, unknown: Iterable[str], others: set[str], known: set[str]) -> None:
    near = {loosely(name): name for name in others}
    for name in unknown:
        if loosely(name) in near:
            raise InputError(
                f"{_FLAGS[kind]}: there is no {kind} {name!r}. Did you mean {near[loosely(name)]!r}? "
                "Give the ID as the exports have it, or leave it out."
            )
        if len(parts := re.split(r"[,;\s]+", name)) > 1 and any(part in others or part in known for part in parts):
            raise InputError(f"{_FLAGS[kind]}: there is no {kind} {name!r}. Give each ID as an argument of its own.")


def forget(
    names: Sequence[str],
    held: pa.Table,
    added: Sequence[Row],
    customers: pa.Table,
    suppression: Suppression,
    shared: Collection[str],
) -> tuple[list[Row], list[Row]]:
    """Remembers these users or addresses, and what they wrote. Returns their held rows, and others' copies of those.

    `customers` has the users and addresses of the events.
    """
    people = pa.concat_tables([held.select(customers.column_names), customers])
    asked = {suppression.address(name) for name in names if "@" in name}
    accounts = {user for user, _ in _people_with(people, address=asked)}
    accounts |= {row.user for row in added if row.address in asked}
    users = {*names, *accounts.difference(["", *GUEST_IDS], shared)}
    # A spreadsheet strips an ID's zeros, unless that would name somebody else.
    stripped = {loosely(user) for user in users if user.isdigit()}
    suppression.add("user", users | stripped.difference(_among(people["user"], stripped)))
    addresses = {address for _, address in _people_with(people, user=users)}
    addresses = (addresses | {row.address for row in added if suppression.holds("user", row.user)}) - {""}
    # An address that another account has too may be a household's, or the shop's own.
    for user, address in _people_with(people, address=addresses):
        is_account = user not in ("", guest_id(address)) and suppression.address(user) != address
        if is_account and not suppression.holds("user", user):
            addresses.discard(address)
    suppression.add_addresses(asked | addresses)
    gone = rows_with(held, user=users, address=asked | addresses)
    erased = [*gone, *(row for row in added if _is_of_forgotten_user(row, suppression))]
    suppression.add("review", (row.review for row in erased if row.review))
    suppression.add("text", (_text_name(row) for row in erased if row.wording))
    suppression.add("erased", (name for row in erased for name in traces(row)))
    positions = {row.position for row in gone}
    alike = rows_with(held, wording=(row.wording for row in erased))
    return gone, [row for row in alike if row.position not in positions and _is_copy(row, suppression)]


def admitted(export: Iterable[Row], suppression: Suppression) -> list[Row]:
    """Drops what is forgotten, removed or withdrawn. A copy of a forgotten user's review keeps only its rating."""
    return [
        without_text(row) if _is_copy(row, suppression) else row
        for row in export
        if not _is_of_forgotten_user(row, suppression)
        and not (suppression.holds("item", row.item) or suppression.holds("review", row.review))
        # A shop may keep an erased customer's review, under no name or another.
        and not suppression.holds_any("erased", traces(row, sought=True))
    ]


def without_text(row: Row) -> Row:
    return row._replace(text="", wording=0)


def _is_of_forgotten_user(row: Row, suppression: Suppression) -> bool:
    return suppression.holds("user", row.user) or suppression.holds_address(row.address)


def _is_copy(row: Row, suppression: Suppression) -> bool:
    """Two people may write the same short review. One without a name, of the same item, may be the user's own."""
    return suppression.holds("text", _text_name(row)) and (row.is_long or row.user in ("", *GUEST_IDS))


def _text_name(row: Row) -> str:
    return f"{row.wording} {'' if row.is_long else row.item}"
