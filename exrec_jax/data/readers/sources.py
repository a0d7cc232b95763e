"""The tables of reviews in a list of sources, each with the roles that its first rows show its columns to have."""

import contextlib
import dataclasses
import itertools
import logging
import math
import os
import re
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeGuard, TypeVar

from exrec_jax.data.corpus.reviews import IDENTIFIED_SCHEMA
from exrec_jax.data.readers.columns import REQUIRED, assign_roles, candidates, find_chosen, likely_names
from exrec_jax.data.readers.dates import check_pattern
from exrec_jax.data.readers.errors import MAX_RECORD_CHARACTERS, EmptySource, MissingColumn, NotATable
from exrec_jax.data.readers.files import File, open_files
from exrec_jax.data.readers.libraries import read_hub, read_tfds
from exrec_jax.data.readers.nete import is_index, is_pickle, is_quadruple, read_pickle
from exrec_jax.data.readers.records import read_tables
from exrec_jax.data.readers.rows import ROWS_FOR_COLUMNS, Broken, Row, RowSource, bare, with_column_keys
from exrec_jax.data.readers.typed_tables import Frame, read_frame
from exrec_jax.data.readers.values import as_text, is_address, is_gap, parse_split, with_line_breaks
from exrec_jax.system.errors import InputError
from exrec_jax.system.storage import PathLike

log = logging.getLogger(__name__)

Records = Sequence[dict[str, Any]]

_THREE_WORDS = re.compile(r"([^\W\d]+\W* ){2}[^\W\d]|[\u0e00-\u0e7f\u3040-\u9fff]{5}")
Source = PathLike | Frame
T = TypeVar("T")

_LIBRARIES = ("hf:", "tfds:")
_NOT_TABLES = re.compile(r"(\.(md|pdf|html?|py|sh|png|jpe?g|docx?|ya?ml)|/(readme|licen[sc]e)[^/]*)$", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Conventions:
    """How a shop's exports are read. corpus.json records it, so that a later, smaller export is read like the first.

    The first five are the user's options. The next are learnt from the rows, where there are enough to tell.
    `inherited` says that they are those of an earlier export.
    """

    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    encoding: str | None = None
    date_format: str | None = None
    rating_scale: Sequence[float] | None = None
    keep: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    roles: Mapping[str, str] = dataclasses.field(default_factory=dict)
    statuses: Sequence[str] = ()
    parents: Sequence[str] = ()
    day_first: bool | None = None
    shared_ids: Sequence[str] = ()
    title_column: str | None = None
    inherited: bool = False

    def __post_init__(self) -> None:
        scale = self.rating_scale
        if scale is not None and (len(scale) != 2 or not -math.inf < scale[0] < scale[1] < math.inf):
            raise InputError(f"--rating-scale takes the lowest rating and then the highest, such as 1 5, not {scale}.")
        if self.date_format is not None:
            check_pattern(self.date_format)

    @property
    def is_unrated(self) -> bool:
        return self.columns.get("rating") == ""

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> Self:
        """The conventions in a corpus's `info`, with the defaults for those that it does not record."""
        known = {field.name for field in dataclasses.fields(cls)}
        recorded = {key: value for key, value in info.get("reading", {}).items() if key in known}
        return cls(**recorded, rating_scale=info.get("rating_scale"), inherited=bool(info))

    def as_info(self) -> dict[str, Any]:
        reading = dataclasses.asdict(self) | {
            name: list(getattr(self, name)) for name in ("shared_ids", "statuses", "parents")
        }
        del reading["inherited"]
        info = {"rating_scale": list(map(float, reading.pop("rating_scale"))), "reading": reading}
        return info | {"unrated": True} if self.is_unrated else info


@dataclasses.dataclass(frozen=True)
class ReviewTable:
    """`split` is the split that the table's name gives it. `annotated` marks Sentires output.

    `columns` are all its columns, with a role or without, and `unread` those of text that have none. `head` is its
    first records, and `source` the place of its source among all.
    """

    name: str
    rows: Iterator[Row]
    roles: dict[str, str]
    split: str | None
    annotated: bool
    columns: Sequence[str]
    unread: Sequence[str]
    head: Records
    source: int = 0


def _review_table(table: RowSource, conventions: Conventions, timed: bool, needs_text: bool) -> ReviewTable:
    """Finds the columns' roles. Those of an earlier export hold wherever this table has the same column."""
    records, rows = first_records(table, {"reviews": "reviews."}, "review")
    filled = count_filled(records)
    chosen = {**{role: name for role, name in conventions.roles.items() if name in filled}, **conventions.columns}
    parts = []
    if "+" in chosen.get("text", "") and chosen["text"] not in filled:
        parts = [
            find_chosen(table.name, filled, {"text": name.strip()}).get("text", "")
            for name in chosen["text"].split("+")
        ]
        rows = (_with_joined(row, chosen["text"], parts) for row in rows)
        filled = {name: count for name, count in filled.items() if name not in parts} | {chosen["text"]: len(records)}
    if filled.keys() >= set(IDENTIFIED_SCHEMA.names) - {"split"}:  # A corpus's own reviews.
        chosen = {"text": "text", "review": "review", **chosen}
    try:
        roles = assign_roles(table.name, filled, chosen, timed)
    except MissingColumn:
        if needs_text:
            raise
        chosen = {"text": "", **chosen}
        roles = assign_roles(table.name, filled, chosen, timed)
        if any(_is_prose(record.get(name)) for name in filled.keys() - roles.values() for record in records):
            raise
    for name in (roles.get(role, "") for role in ("user", "email") if role not in chosen):
        if "author" in name and _follows(records, name, roles["item"]):
            log.info("%s: %r is the same in all of an item's rows, so it is not the reviewer.", table.name, name)
            del filled[name]
            roles = assign_roles(table.name, filled, chosen, timed)
    for role in (role for role in REQUIRED if role not in chosen):
        if filled[best := candidates(role, filled)[0][0]] < filled[roles[role]] / 2:
            log.warning(
                "%s: %r is empty in %d of the first %d rows, so the %s is read from %r. --columns overrules this.",
                *(table.name, best, len(records) - filled[best], len(records), role, roles[role]),
            )
    if "review" not in chosen and bare(roles.get("review", "")) in ("id", "uuid") and not _has_ids(records, roles):
        del roles["review"]
    if "group" not in chosen and "group" in roles and not _has_groups(records, roles):
        del roles["group"]
    if "email" not in chosen and "mail" not in roles.get("email", ""):
        for name in [name for name in filled if name not in roles.values() or name == roles.get("email")]:
            if _has_addresses(records, name, roles["item"]):
                roles["email"] = name
    others = (name for name in filled if name not in roles.values() or (name, roles.get("title")) == ("title",) * 2)
    unread = [name for name in others if any(_THREE_WORDS.search(as_text(row.get(name))[:200]) for row in records)]
    sentences = (record.get("sentence") for record in records)
    annotated = any(isinstance(found, list) and any(map(is_quadruple, found)) for found in sentences)
    return ReviewTable(table.name, rows, roles, parse_split(table.split), annotated, list(filled), unread, records)


def _with_joined(row: Row, name: str, parts: Sequence[str]) -> Row:
    """Adds a column of several others' texts, a line for each. "No Negative" under `negative_review` is a gap."""
    line, record = row
    if isinstance(record, Broken):
        return row
    texts = ((bare(part), with_line_breaks(as_text(record.get(part)))) for part in parts)
    said = (text for part, text in texts if not (is_gap(text) or _says_none(text, part)))
    return line, record | {name: "\n".join(said)}


def _says_none(text: str, column: str) -> bool:
    none = re.fullmatch(r"no (\w{3,})\W*", text.lower())
    return none is not None and none[1] in column


def _has_ids(records: Records, roles: Mapping[str, str]) -> bool:
    """Whether a plain `id` is the review's: it may be the product's, or count the rows from 0 as pandas does."""
    names = [roles.get(role, "") for role in ("review", "user", "item")]
    reviews = {tuple(as_text(record.get(name)) for name in names) for record in records}
    ids, items = ({review[at] for review in reviews} for at in (0, 2))
    return "0" not in ids and len(ids) > 0.9 * len(reviews) and (len(ids) > len(items) or len(ids) > len(records) / 2)


def _has_groups(records: Records, roles: Mapping[str, str]) -> bool:
    """Whether each item keeps its group: a `handle` may as well be the reviewer's."""
    pairs = {(as_text(record.get(roles["item"])), as_text(record.get(roles["group"]))) for record in records}
    pairs = {pair for pair in pairs if not is_gap(pair[1])}
    return len(pairs) <= 1.1 * len(dict(pairs))


def _has_addresses(records: Records, column: str, item: str) -> bool:
    """Whether a column holds the reviewers' e-mail addresses, whatever its name. A shop's own are few."""
    cells = {as_text(record.get(column)) for record in records if not is_gap(record.get(column))}
    is_another_s = re.search("repl|respon|moderat|seller|vendor|owner|shop|store|by$", column)
    return len(cells) > 3 and all(map(is_address, cells)) and not is_another_s and not _follows(records, column, item)


def _peek(rows: Iterator[Row]) -> tuple[list[Row], Iterator[Row]]:
    """The first rows, fewer if they are very long, and all the rows."""
    head, size = [], 0
    for row in itertools.islice(rows, ROWS_FOR_COLUMNS):
        head.append(row)
        if (size := size + len(str(row))) > 20 * MAX_RECORD_CHARACTERS:
            break
    return head, itertools.chain(head, rows)


def first_records(table: RowSource, lists: Mapping[str, str], what: str) -> tuple[Records, Iterator[Row]]:
    """Returns the records by which to judge the columns, and all the rows, each of which is one `what`.

    A record with one of the `lists`, such as a product with its reviews, gives a row for each entry, under that prefix.
    """
    head, rows = _peek(table.rows)
    if name := next((name for name in lists if any(_has_list(record, name) for _, record in head)), None):
        head, rows = _peek(_spread(rows, name, lists[name]))
    if not (records := [record for _, record in head if not isinstance(record, Broken)]):
        fault = next((f" Line {line}: {row.reason}." for line, row in head if isinstance(row, Broken)), "")
        raise (NotATable if head else EmptySource)(
            f"{table.name} has no rows.{fault} Give a header, then one {what} a row."
        )
    return records, rows


def _spread(rows: Iterator[Row], name: str, prefix: str) -> Iterator[Row]:
    for line, record in rows:
        if isinstance(record, Broken) or not _has_list(record, name):
            yield line, record
        else:
            for entry in record.pop(name):
                yield line, record | with_column_keys(entry, prefix)


def _has_list(record: dict[str, Any] | Broken, name: str) -> bool:
    entries = None if isinstance(record, Broken) else record.get(name)
    return isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)


def count_filled(records: Records) -> dict[str, int]:
    """How many records fill each column. An object is no column; its fields are."""
    objects = {name for record in records for name, cell in record.items() if isinstance(cell, dict)}
    filled: dict[str, int] = {}
    for record in records:
        for name, cell in record.items():
            filled[name] = filled.get(name, 0) + (not is_gap(cell))
    return {name: count for name, count in filled.items() if count or name not in objects}


def _follows(records: Records, column: str, item: str) -> bool:
    """Whether the item settles a column's value, as a book does its author, in at least ten rows that could differ."""
    pairs = {(as_text(record.get(item)), as_text(record.get(column))) for record in records}
    distinct = {str(record) for record in records}
    return len(pairs) == len(dict(pairs)) <= len(distinct) - 10 and len(pairs) <= len(distinct) / 2


def _is_prose(cell: object) -> bool:
    """Five words, or five letters of a script that has no spaces."""
    return isinstance(cell, str) and bool(
        re.search(r"(\w{2,}\W* ){4}[^\W\d]|[\u0e00-\u0e7f\u3040-\u9fff]{5}", cell[:200])
    )


def as_sources(sources: Source | Iterable[Source]) -> list[str | Frame]:
    """Checks one source or several, and returns them with paths as strings."""
    several = isinstance(sources, Iterable) and not isinstance(sources, str | os.PathLike | Frame | Mapping)
    checked: list[str | Frame] = []
    for source in sources if several else [sources]:  # type: ignore[union-attr]
        if not isinstance(source, str | os.PathLike | Frame):
            raise InputError(
                f"A source is a path, or a pandas, Polars or Arrow table, and not a {type(source).__name__}. "
                "Make a table of it: pyarrow.Table.from_pylist(rows) for dicts, or .collect() for a lazy frame."
            )
        checked.append(source if isinstance(source, Frame) else os.fspath(source))
    if not checked or any(isinstance(source, str) and not source for source in checked):
        raise InputError("No source was given. Name a file or folder of reviews.")
    return checked


def source_name(source: str | Frame) -> str:
    """What a corpus records of a source: a file's name without its folder, or a table's type."""
    return os.path.basename(source.rstrip("/\\")) if isinstance(source, str) else type(source).__name__


@dataclasses.dataclass(frozen=True)
class Sources:
    """Without `needs_text`, a lone table that has no column of prose is read as ratings alone.

    A source that is `timed` must have dates. One that is `ordered` need not, but any that it has must be clear.
    """

    names: Sequence[str | Frame]
    conventions: Conventions
    timed: bool
    needs_text: bool
    ordered: bool = False

    @property
    def lone_path(self) -> str | None:
        """The source, if it is one file or folder."""
        return first if len(self.names) == 1 and _is_path(first := self.names[0]) else None

    def tables(self) -> Generator[ReviewTable]:
        def judge(table: RowSource) -> ReviewTable:
            return _review_table(table, self.conventions, self.timed, self.needs_text or table.inside)

        expect = likely_names(self.conventions.columns)
        with contextlib.closing(read_sources(self.names, self.conventions, expect, judge)) as tables:
            yield from (dataclasses.replace(table, source=number) for number, table in tables)


def read_sources(
    sources: Sequence[str | Frame],
    conventions: Conventions,
    expect: Collection[str],
    judge: Callable[[RowSource], T],
    *,
    events: bool = False,
) -> Generator[tuple[int, T]]:
    """Yields what `judge` makes of each table, with the place of its source.

    Passes over the tables that it refuses in a folder, archive or workbook, provided that it takes some.
    """

    def tables_in(file: File) -> Iterator[RowSource]:
        if is_index(file) or (file.inside and _NOT_TABLES.search(file.name)):
            return
        # A lone train.csv is only a file with that name.
        stem = re.split(r"[/\\]", file.name)[-1].partition(".")[0]
        split = stem if file.inside or len(sources) > 1 else None
        if is_pickle(file):
            tables = read_pickle(file)
        else:
            tables = read_tables(file, expect, conventions.encoding, conventions.inherited, events=events)
        yield from (dataclasses.replace(table, split=table.split or split) for table in tables)

    for number, source in enumerate(sources):
        found = False
        passed_over: list[InputError] = []
        with contextlib.closing(_row_sources(source, tables_in, passed_over)) as tables:
            for table in tables:
                try:
                    judged = judge(table)
                except (EmptySource, MissingColumn, NotATable) as error:
                    if not _is_path(source) and not isinstance(error, EmptySource):
                        raise
                    passed_over.append(error)
                else:
                    found = True
                    yield number, judged
        # A day without orders must not stop that night's update.
        if not found and not (events and passed_over and all(isinstance(why, EmptySource) for why in passed_over)):
            raise _nothing_in(source, passed_over, "events" if events else "reviews")
        for reason in passed_over:
            log.warning("Passed over: %s", reason)


def _row_sources(
    source: str | Frame, tables_in: Callable[[File], Iterator[RowSource]], passed_over: list[InputError]
) -> Generator[RowSource]:
    if not isinstance(source, str):
        yield RowSource(name := source_name(source), read_frame(name, source))
    elif source.startswith(_LIBRARIES):
        scheme, _, spec = source.partition(":")
        yield from (read_hub if scheme == "hf" else read_tfds)(spec)
    else:
        with contextlib.closing(open_files(source)) as files:
            for file in files:
                try:
                    yield from tables_in(file)
                except NotATable as error:
                    passed_over.append(error)


def _is_path(source: str | Frame) -> TypeGuard[str]:
    return isinstance(source, str) and not source.startswith(_LIBRARIES)


def _nothing_in(source: str | Frame, passed_over: Sequence[InputError], what: str) -> InputError:
    message, kinds = "\n".join(map(str, passed_over[:10])), set(map(type, passed_over))
    if MissingColumn in kinds:
        return MissingColumn(message)
    if kinds == {EmptySource}:
        return EmptySource(message)
    return InputError(message or f"{source} holds no {what}. Give a file that does.")
