"""Tables of orders, clicks and the like: which column is which, and the cells of those columns as Arrow strings."""

import dataclasses
import itertools
import re
import shlex
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from exrec_jax.data.readers.columns import candidates, find_chosen, likely_names, no_column
from exrec_jax.data.readers.errors import MissingColumn, NeedsPrepareOption
from exrec_jax.data.readers.rows import Block, Broken, Row, RowSource, bare
from exrec_jax.data.readers.sources import Conventions, Records, count_filled, first_records, read_sources
from exrec_jax.data.readers.typed_tables import Frame
from exrec_jax.data.readers.values import as_label, as_text, parse_split

EVENT_ROLES = ("user", "item", "time", "kind", "email", "order", "quantity", "status", "split")
# Names, in their bare spelling, that reviews do not have. The first stand for the name that follows them.
_ALIASES = {
    "customeruser(id)?|shopifycustomerid": "customer_id",
    "billingemail(address)?|emailbilling|contactemail|ordercustomeremail": "email",
    "(line|order)?items?(product|item)id|propertiesproductid": "product_id",
    "((line|order)?items?|variant)sku|stockcode|article(id|number)|lineitemproducthandle": "sku",
    "lineitems?(name|title)|orderitemname": "item_name",
    "(variant|variation)id|handle": "location_id",
    "event(time|timestamp|datetime)|ts|occurredat": "timestamp",
    "(order|invoice|purchase|transaction|sale)(date|time|datetime|timestamp)|(ordered|purchased)(at|on)": "created_at",
    "(event|paid|post)date|(paid|processed)at|datecreatedgmt|day|tdat|step|position|seq(uence)?": "creation_date",
}
_NAMES = {
    "kind": "kind eventkind eventtype eventname event action actiontype behaviortype behaviourtype behavior behaviour "
    "interactiontype interaction activitytype activity feedbacktype",
    "visitor": "userpseudoid anonymousid visitorid fullvisitorid distinctid cookieid deviceid visitor",
    "session": "sessionid usersession session",
    "order": "orderid ordernumber orderno ordername transactionid invoiceno invoice",
    "quantity": "quantity qty lineitemquantity itemquantity productqty quantityrefund",
    "split": "split",
}
_KIND_OF_EVENT = re.compile("view|click|cart|purchase|buy|wish|^order")
_LINES = {"line_items": "lineitem.", "items": "lineitem.", "products": "product."}
_BATCH_ROWS = 4096


@dataclasses.dataclass(frozen=True)
class EventTable:
    """`head` is its first records, and `split` the split that its name gives it."""

    name: str
    rows: Iterator[Row]
    roles: dict[str, str]
    columns: Sequence[str]
    head: Records
    split: str | None

    def batches(self, columns: Collection[str]) -> Iterator[tuple[pa.Table, list[int]]]:
        """Yields the cells of these columns with the rows' numbers under "", and the numbers of broken lines."""
        for kind, alike in itertools.groupby(self.rows, lambda row: type(row[1])):
            while rows := list[Any](itertools.islice(alike, 1 if kind is Block else _BATCH_ROWS)):
                lines = np.array([line for line, _ in rows])
                if kind is Broken:
                    yield pa.table({"": lines[:0]} | {name: _strings([]) for name in columns}), lines.tolist()
                elif kind is Block:
                    cells = {name: _cast(rows[0][1][name]) for name in columns}
                    yield pa.table({"": lines + np.arange(len(cells[self.roles["item"]])), **cells}), []
                else:
                    cells = {name: _strings([record.get(name) for _, record in rows]) for name in columns}
                    yield pa.table({"": lines, **cells}), []


def _strings(cells: list[Any]) -> pa.Array:
    try:
        return pa.array(cells, pa.string()).fill_null("")
    except (pa.ArrowException, UnicodeError):
        return pa.array(map(as_text, cells), pa.string())


def _cast(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Arrow would write a large float with an exponent."""
    return _strings(cells.to_pylist()) if pa.types.is_floating(cells.type) else cells.cast(pa.string()).fill_null("")


def event_tables(
    sources: Sequence[str | Frame], conventions: Conventions, known: Mapping[str, Collection[str]]
) -> Generator[EventTable]:
    """`known` has the users and items that there are so far. Of several columns of IDs, that with most is read."""
    expect = likely_names(conventions.columns, ("user", "item", "time"))
    expect |= {*" ".join(_NAMES.values()).split(), "lineitemsku", "lineitemname", *conventions.roles.values()}
    tables = read_sources(sources, conventions, expect, lambda table: _judged(table, conventions, known), events=True)
    yield from (table for _, table in tables)


def _judged(table: RowSource, conventions: Conventions, known: Mapping[str, Collection[str]]) -> EventTable:
    head, rows = first_records(table, _LINES, "event")
    filled = count_filled(head)
    chosen = {role: name for role, name in conventions.roles.items() if name in filled} | dict(conventions.columns)
    roles = find_chosen(table.name, filled, chosen, "--event-columns")

    def choose(role: str, groups: Iterable[Sequence[str]]) -> None:
        groups = [free for group in groups if (free := [name for name in group if name not in roles.values()])]
        # An export of one guest's order has no customer, and is no different for that.
        groups = [full for group in groups if (full := [name for name in group if filled[name]])] or groups
        if role in chosen or not groups:
            return
        shared = {
            name: sum(as_label(row.get(name)) in known.get(role, ()) for row in head) for g in groups for name in g
        }
        # Small numbers match by chance, so a less likely column must match far more.
        roles[role] = next(name for name, count in shared.items() if 2 * count >= max(shared.values()))
        rivals = [name for name in groups[0] if shared[name] == shared[roles[role]]]
        if role in known and len({str([as_label(row.get(name)) for row in head]) for name in rivals}) > 1:
            raise NeedsPrepareOption(
                f"{table.name}: the {role} could be {' or '.join(map(repr, rivals))}. "
                f"Choose one, as in --event-columns {shlex.quote(f'{role}={rivals[0]}')}.",
                "--event-columns",
            )

    addresses = [[name] for group in _usual("email", filled) for name in group if "mail" in name]
    visitors, users = _named("visitor", filled), _usual("user", filled)
    accounts = [group for group in users if not re.search("mail|name", group[0])]
    choose("item", _usual("item", filled))
    names = [group for group in users if "name" in group[0]]
    choose("user", [*accounts, *addresses, *visitors, *names, *_named("session", filled)])
    choose("email", [*addresses, *visitors])
    choose("time", _usual("time", filled))
    says_kind = any(_KIND_OF_EVENT.search(as_text(row.get("type")).lower()) for row in head)
    choose("kind", _named("kind", filled) + [["type"]] * says_kind)
    # Shopify calls an order's number its name.
    is_shopify = "name" in filled and any(name.startswith("lineitem ") for name in filled)
    choose("order", _named("order", filled) + [["name"]] * is_shopify)
    for role in ("quantity", "split"):
        choose(role, _named(role, filled))
    if missing := [role for role in ("user", "item") if role not in roles and (role == "item" or role not in chosen)]:
        raise MissingColumn(str(no_column(table.name, filled, missing)).replace("--columns", "--event-columns"))
    return EventTable(table.name, rows, roles, list(filled), head, parse_split(table.split))


def _usual(role: str, names: Iterable[str]) -> list[list[str]]:
    """As `candidates`, for names that may be aliases. WooCommerce's `Item #` counts an order's lines."""
    spelt = {
        name: next((usual for pattern, usual in _ALIASES.items() if re.fullmatch(pattern, bare(name))), name)
        for name in names
        if not (name.endswith("#") and role == "item")
    }
    return [[name for name in spelt if spelt[name] in group] for group in candidates(role, set(spelt.values()))]


def _named(role: str, names: Collection[str]) -> list[list[str]]:
    return [[name] for usual in _NAMES[role].split() for name in names if bare(name) == usual]
