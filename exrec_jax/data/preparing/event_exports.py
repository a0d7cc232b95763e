"""Reads exports of orders and clicks into columns, and tells the events that stand from those that were cancelled."""

import contextlib
import dataclasses
import functools
import logging
import re
import shlex
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from exrec_jax.data.corpus.events import ORDER, labels, marks, names_in, relabelled
from exrec_jax.data.corpus.products import with_column
from exrec_jax.data.groups import firsts, numbered
from exrec_jax.data.preparing.catalog import Catalog
from exrec_jax.data.preparing.drops import BROKEN, DropCounts
from exrec_jax.data.preparing.moderation import as_value
from exrec_jax.data.readers.columns import find_chosen
from exrec_jax.data.readers.dates import Dates, as_steps
from exrec_jax.data.readers.errors import NeedsPrepareOption
from exrec_jax.data.readers.event_tables import EventTable, event_tables
from exrec_jax.data.readers.rows import bare
from exrec_jax.data.readers.sources import Conventions
from exrec_jax.data.readers.typed_tables import Frame
from exrec_jax.data.readers.values import as_label, is_gap, parse_rating, parse_split, parse_yes_or_no
from exrec_jax.system.errors import InputError

log = logging.getLogger(__name__)

REFUND = "refund"
_NO_ITEM, _NO_INTEREST = "no item", "a removal, a dislike or a mere impression"
_CANCELLED, _UNSELECTED = "cancelled, refunded or failed", "not marked as --event-keep asks"
_REFUNDS = "a refund or a return, which takes back that customer's order of the item"
_PURCHASE = re.compile(
    "(product|item|ecommerce|shop|complete|completed|placed)?(order(s|ed)?|purchase[sd]?|buy|bought|transaction|sale|sold)"
    "(product|item|completed?|placed|created|paid)?|checkoutcompleted?|conversion|paid|kauf|bestellung|achat|compra|"
)
_VOID = re.compile(
    "refund|return|cancel|void|fail|expired|declin|denied|reject|trash|draft"
    "|fraud|chargeback|abandon|delet|revers|unavailable|storn|erstattet|fehlgeschlagen|annul|rembours|reembols|rimbors"
)
_STANDS = re.compile(
    "paid|review|complet|process|pending|hold|authori[sz]|ship|deliver|fulfil|open|closed|placed|confirm|approved|succe"
    "|invoiced|created|awaiting|ready|active|dispatch|sent|transit|pack|pick|accepted|received|captured|settled|order"
    "|^(new|ok|done)$|abgeschlossen|bezahlt|versendet|bearbeitung|termin|livr|payé|pagad|entregad|enviad"
)
_TAKES_BACK = re.compile("refund|return(?!ing)|cancel")
_SHOWS_NO_INTEREST = re.compile("remove|delete|dislike|unlike|unfav|unwish|uncart|impression|viewitemlist|listviewed")
_STATUS = re.compile("(order|financial|payment|post|line|item|lineitem)?status(id|code)?|(order|payment|current)state")
_FLAG = re.compile("(is|order)?(cancell?ed|refunded|returned|voided)(at|on|date)?|cancel(lation)?(reason|date)")
_OF_A_LINE = re.compile("return|refund|line|item")
_VALUES_SHOWN = 5


class EventReader:
    """`conventions` gains what the exports show, for later ones. With `needs_dates`, a date in doubt is an error.

    The users and items of the `known` tables and the catalogue show which of several columns of IDs to read.
    """

    def __init__(
        self, conventions: Conventions, known: Sequence[pa.Table], catalog: Catalog | None, *, needs_dates: bool
    ) -> None:
        self.conventions, self.drops = conventions, DropCounts()
        self._known, self._catalog, self._needs_dates = known, catalog, needs_dates

    def read(self, sources: Sequence[str | Frame]) -> list[pa.Table]:
        """Returns each table's events, with `address` as typed, `split` or "", and `void` if they do not stand."""
        if not sources:
            return []
        items = names_in("item", *self._known) or (self._catalog.ids() if self._catalog else set())
        known = {"user": names_in("user", *self._known), "item": items}
        with contextlib.closing(event_tables(sources, self.conventions, known)) as tables:
            exports = [self._rows(table) for table in tables]
        log.info("%s", self.drops.describe())
        # A later export may be of another kind, so the columns that were named hold only where it has them.
        fixed = {role: name for role, name in self.conventions.columns.items() if not name or name.isdigit()}
        self.conventions = dataclasses.replace(self.conventions, columns=fixed)
        return exports

    def _rows(self, table: EventTable) -> pa.Table:
        roles, keep = table.roles, self._keep(table)
        log.info("%s: %s", table.name, ", ".join(f"{role}={name}" for role, name in roles.items()))
        statuses = [name for name in self._statuses(table) if name not in keep]
        cells = self._cells(table, {*roles.values(), *keep, *statuses})
        if "order" in roles:
            of_order = [*(roles[role] for role in ("user", "email", "time") if role in roles), *keep, *statuses]
            cells = _filled_in(cells, roles["order"], [name for name in of_order if not _OF_A_LINE.search(name)])

        def column(role: str, read: Callable[[str], str], default: str = "") -> pa.DictionaryArray:
            given = labels(cells[roles[role]] if role in roles else pa.repeat(default, len(cells)))
            return relabelled(given, pa.array(map(read, given.dictionary.to_pylist()), pa.string()))

        rows = {
            "user": _without_points(column("user", as_label)),
            "address": column("email", as_label),
            "item": _without_points(column("item", lambda cell: "" if is_unset(cell) else as_label(cell))),
            "kind": column("kind", _kind),
            "split": column("split", lambda cell: parse_split(cell) or "", table.split or ""),
        }
        if "quantity" in roles:
            returned = marks(cells[roles["quantity"]], lambda cell: (parse_rating(cell) or 0) < 0)
            rows["kind"] = labels(pc.if_else(returned, REFUND, rows["kind"].cast(pa.string())))
        faults = {
            _NO_ITEM: marks(rows["item"], "".__eq__),
            _NO_INTEREST: marks(rows["kind"], lambda kind: _SHOWS_NO_INTEREST.search(bare(kind))),
        }
        voids = {_UNSELECTED: np.zeros(len(cells), bool), _CANCELLED: np.zeros(len(cells), bool)}
        for name, values in keep.items():
            voids[_UNSELECTED] |= ~marks(cells[name], functools.partial(_is_among, values))
        for name in statuses:
            voids[_CANCELLED] |= marks(cells[name], functools.partial(_is_void, table, name))
        counted, lines = np.zeros(len(cells), bool), cells[""].to_numpy()
        for reason, found in (faults | voids | {_REFUNDS: marks(rows["kind"], REFUND.__eq__)}).items():
            self.drops.drop_all(reason, table.name, lines[found & ~counted])
            counted |= found
        time, order = self._times(table, cells, lines)
        result = pa.table({**rows, "time": pa.array(time, from_pandas=True), "void": np.any([*voids.values()], axis=0)})
        earlier = self.conventions.roles
        learnt = {role: roles[role] for role in ("user", "item") if role in roles} | dict(earlier)
        learnt |= {role: name for role, name in roles.items() if role in self.conventions.columns}
        self.conventions = dataclasses.replace(self.conventions, roles=learnt)
        return result.take(order[~np.any([*faults.values()], axis=0)[order]])

    def _keep(self, table: EventTable) -> dict[str, Sequence[str]]:
        """A table of orders must have each column. A log of several kinds of events need not."""
        columns = set(map(bare, table.columns))
        return {
            find_chosen(table.name, table.columns, {"rows": name}, "--event-keep")["rows"]: kept
            for name, kept in self.conventions.keep.items()
            if bare(name) in columns or "kind" not in table.roles or not self.conventions.inherited
        }

    def _statuses(self, table: EventTable) -> list[str]:
        if "status" in table.roles or "status" in self.conventions.columns:
            return [table.roles["status"]] if "status" in table.roles else []
        return [name for name in table.columns if _STATUS.fullmatch(bare(name)) or _FLAG.fullmatch(bare(name))]

    def _cells(self, table: EventTable, columns: Collection[str]) -> pa.Table:
        parts, broken = [], []
        with tqdm(desc="Reading", unit=" events", unit_scale=True, delay=3, mininterval=1, leave=False) as progress:
            for part, lines in table.batches(columns):
                parts.append(part)
                broken += lines
                progress.update(len(part))
        cells = pa.concat_tables(parts)
        self.drops.read += len(cells) + len(broken)
        self.drops.drop_all(BROKEN, table.name, broken)
        if len(broken) > max(5, len(cells) / 4):
            raise InputError(
                f"Too many lines are broken.\n{self.drops.describe()}\nLook at those, and export it again."
            )
        return cells

    def _times(self, table: EventTable, cells: pa.Table, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each row's time, or NaN, and the order in which to keep the rows."""
        undated, in_order = np.full(len(cells), np.nan), np.arange(len(cells))
        if "time" not in table.roles:
            return undated, in_order
        column = cells[table.roles["time"]]
        if not self.conventions.date_format and (steps := as_steps(column)) is not None:
            log.info("%s: %r holds no dates, and only puts the events in order.", table.name, table.roles["time"])
            return undated, np.argsort(steps, kind="stable")
        dates = Dates(self.conventions.date_format, self.conventions.day_first)
        dates.add_column(column, table.name, lines)
        seconds = dates.seconds(needed=self._needs_dates)
        self.conventions = dataclasses.replace(self.conventions, day_first=dates.day_first)
        return seconds, in_order


def _without_points(ids: pa.DictionaryArray) -> pa.DictionaryArray:
    """pandas writes a column of numbers with a gap as floats."""
    if not pc.all(pc.match_substring_regex(ids.dictionary, r"^(-?\d+\.0)?$")).as_py():
        return ids
    return relabelled(ids, pc.utf8_slice_codeunits(ids.dictionary, 0, -2))


def _filled_in(cells: pa.Table, order: str, columns: Collection[str]) -> pa.Table:
    """Shopify and others give what concerns the whole order only on its first line. Some its number too."""
    for name in (order, *columns):
        cells = with_column(cells, name, pc.utf8_trim_whitespace(cells[name]))
    continues = np.all([pc.equal(cells[name], "").to_numpy() for name in (order, *columns)], axis=0)
    cells = with_column(cells, order, pc.fill_null_forward(pc.if_else(continues, None, cells[order])).fill_null(""))
    first = firsts(number := numbered(cells[order]))[number]
    for name in columns:
        lacks = pc.and_(pc.equal(cells[name], ""), pc.not_equal(cells[order], ""))
        cells = with_column(cells, name, pc.if_else(lacks, cells[name].take(first), cells[name]))
    return cells


def is_unset(cell: str) -> bool:
    return is_gap(cell) or cell.strip() in ("(not set)", "undefined")


def _kind(cell: str) -> str:
    if _TAKES_BACK.search(bare(cell)):
        return REFUND
    return ORDER if is_gap(cell) or _PURCHASE.fullmatch(bare(cell)) else as_label(cell).lower()


def _is_among(values: Collection[str], cell: str) -> bool:
    return as_value(cell) in values


def _is_void(table: EventTable, column: str, cell: str) -> bool:
    if is_gap(cell):
        return False
    if _FLAG.fullmatch(bare(column)):
        return parse_yes_or_no(cell) is not False and not re.fullmatch(r"[-0:. ]+", cell)
    if re.match("(wc)?part|teil|not?(refund|return|cancel)", bare(cell)):
        return False
    if _VOID.search(bare(cell)) or _STANDS.search(bare(cell)):
        return bool(_VOID.search(bare(cell)))
    values = list(dict.fromkeys([cell, *(as_label(row.get(column)) for row in table.head)]))[:_VALUES_SHOWN]
    raise NeedsPrepareOption(
        f"{table.name}: the column {column!r} seems to say which orders stand, and its values "
        f"({', '.join(map(repr, values))}) do not make that plain. Name those that do, with --event-keep "
        f"{shlex.quote(f'{column}=VALUE,VALUE')}. If it says something else, --event-columns status= keeps every row.",
        *("--event-keep", "--event-columns"),
    )
