"""The review tables in a list of sources, each with its columns' roles."""

import contextlib
import dataclasses
import itertools
import logging
import os
import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

from exrec_jax.errors import InputError
from exrec_jax.readers.column_names import candidates
from exrec_jax.readers.columns import REQUIRED, MissingColumnError, assign_roles, likely_names
from exrec_jax.readers.files import open_files
from exrec_jax.readers.frames import Frame, read_frame
from exrec_jax.readers.hub import read_hub
from exrec_jax.readers.limits import MAX_RECORD_CHARACTERS, RefusedError
from exrec_jax.readers.nete import is_index, is_pickle, is_quadruple, read_pickle
from exrec_jax.readers.records import read_tables
from exrec_jax.readers.rows import Broken, Row, RowSource, with_column_keys
from exrec_jax.readers.tfds import read_tfds
from exrec_jax.readers.values import as_text, parse_split
from exrec_jax.storage import PathLike

log = logging.getLogger(__name__)

Source = PathLike | Frame

# A JSON record may leave out a field, and a column may be empty, so the columns are judged on this many rows.
_ROWS_FOR_COLUMNS = 1000
_EMPTY = ("", "null", "none", "nan", "n/a", "\\n", "-")
_LIBRARIES = ("hf:", "tfds:")
_NOT_TABLES = re.compile(r"(\.(md|pdf|html?|py|sh|png|jpe?g|docx?|ya?ml)|/(readme|licen[sc]e)[^/]*)$", re.IGNORECASE)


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
class ReviewTable:
    """`split` is the split that the table's name gives it. `annotated` marks Sentires output.

    `columns` are all its columns, with a role or without.
    """

    name: str
    rows: Iterator[Row]
    roles: dict[str, str]
    split: str | None
    annotated: bool
    columns: Sequence[str]


@dataclasses.dataclass(frozen=True)
class Sources:
    """Without `needs_text`, a lone table that has no column of prose is read as ratings alone."""

    names: Sequence[str | Frame]
    columns: Mapping[str, str]
    encoding: str | None
    timed: bool
    needs_text: bool = True

    @property
    def lone_path(self) -> str | None:
        """The source, if it is one file or folder."""
        first = self.names[0]
        return first if len(self.names) == 1 and isinstance(first, str) and not first.startswith(_LIBRARIES) else None

    def tables(self) -> Generator[ReviewTable]:
        for source in self.names:
            if not isinstance(source, str):
                yield self._with_roles(RowSource(name := source_name(source), read_frame(name, source)))
            elif source.startswith(_LIBRARIES):
                scheme, _, spec = source.partition(":")
                yield from map(self._with_roles, (read_hub if scheme == "hf" else read_tfds)(spec))
            else:
                yield from self._from_files(source)

    def _from_files(self, source: str) -> Iterator[ReviewTable]:
        """Passes over what else a folder, archive or workbook holds, provided that it holds reviews too."""
        expect = likely_names(self.columns)
        found, passed_over = False, []
        with contextlib.closing(open_files(source)) as files:
            for file in files:
                if is_index(file) or (file.inside and _NOT_TABLES.search(file.name)):
                    continue
                # A lone train.csv is only a file with that name.
                stem = re.split(r"[/\\]", file.name)[-1].partition(".")[0]
                split = stem if file.inside or len(self.names) > 1 else None
                try:
                    for table in read_pickle(file) if is_pickle(file) else read_tables(file, expect, self.encoding):
                        try:
                            reviews = self._with_roles(table, split)
                        except MissingColumnError as error:
                            passed_over.append(str(error))
                        else:
                            found = True
                            yield reviews
                except InputError as error:
                    if not file.inside or isinstance(error, RefusedError):
                        raise
                    passed_over.append(str(error))
        if not found:
            raise InputError("\n".join(passed_over[:10]) or f"{source} holds no reviews. Give a file that does.")
        for reason in passed_over:
            log.warning("Passed over: %s", reason.partition(" Its columns")[0])

    def _with_roles(self, table: RowSource, split: str | None = None) -> ReviewTable:
        rows = table.rows
        head = list(_first_rows(rows))
        if any(_lists_reviews(record) for _, record in head):
            rows = _one_review_a_row(itertools.chain(head, rows))
            head = list(_first_rows(rows))
        records = [record for _, record in head if not isinstance(record, Broken)]
        if not records:
            fault = next((f" Line {line}: {row.reason}." for line, row in head if isinstance(row, Broken)), "")
            raise MissingColumnError(f"{table.name} has no rows.{fault} Give a header, then one review a row.")
        filled = _count_filled(records)
        roles = self._assign(table, records, filled)
        for name in (roles.get(role, "") for role in ("user", "email") if role not in self.columns):
            if "author" in name and _follows(records, name, roles["item"]):
                log.info("%s: %r is the same in all of an item's rows, so it is not the reviewer.", table.name, name)
                del filled[name]
                roles = self._assign(table, records, filled)
        self._warn_of_empty_columns(table.name, roles, filled, len(records))
        sentences = (record.get("sentence") for record in records)
        annotated = any(isinstance(found, list) and any(map(is_quadruple, found)) for found in sentences)
        split = parse_split(table.split or split)
        return ReviewTable(table.name, itertools.chain(head, rows), roles, split, annotated, list(filled))

    def _assign(self, table: RowSource, records: Sequence[dict[str, Any]], filled: Mapping[str, int]) -> dict[str, str]:
        try:
            roles = assign_roles(table.name, filled, self.columns, self.timed)
        except MissingColumnError:
            if self.needs_text or table.inside:
                raise
            roles = assign_roles(table.name, filled, {"text": "", **self.columns}, self.timed)
            if any(_is_prose(record.get(name)) for name in filled.keys() - roles.values() for record in records):
                raise
        return roles

    def _warn_of_empty_columns(
        self, table: str, roles: Mapping[str, str], filled: Mapping[str, int], rows: int
    ) -> None:
        for role in (role for role in REQUIRED if role in roles and role not in self.columns):
            named = candidates(role, filled)[0][0]
            if filled[named] < filled[roles[role]] / 2:
                log.warning(
                    "%s: %r is empty in %d of the first %d rows, so the %s is read from %r. --columns overrules this.",
                    *(table, named, rows - filled[named], rows, role, roles[role]),
                )


def _one_review_a_row(rows: Iterator[Row]) -> Iterator[Row]:
    """Spreads out a record that holds a list of `reviews`, as scrapers write one for each product."""
    for line, record in rows:
        if isinstance(record, Broken) or not _lists_reviews(record):
            yield line, record
        else:
            for review in record.pop("reviews"):
                yield line, record | with_column_keys(review, "reviews.")


def _lists_reviews(record: dict[str, Any] | Broken) -> bool:
    reviews = None if isinstance(record, Broken) else record.get("reviews")
    return isinstance(reviews, list) and all(isinstance(review, dict) for review in reviews)


def _first_rows(rows: Iterator[Row]) -> Iterator[Row]:
    size = 0
    for row in itertools.islice(rows, _ROWS_FOR_COLUMNS):
        yield row
        if (size := size + len(str(row))) > 20 * MAX_RECORD_CHARACTERS:
            return


def _count_filled(records: Sequence[dict[str, Any]]) -> dict[str, int]:
    """How many records fill each column. An object is no column; its fields are."""
    objects = {name for record in records for name, cell in record.items() if isinstance(cell, dict)}
    filled: dict[str, int] = {}
    for record in records:
        for name, cell in record.items():
            filled[name] = filled.get(name, 0) + (as_text(cell).lower() not in _EMPTY)
    return {name: count for name, count in filled.items() if count or name not in objects}


def _follows(records: Sequence[dict[str, Any]], column: str, item: str) -> bool:
    """Whether the item settles a column's value, as a book does its author, in at least ten rows that could differ."""
    pairs = {(as_text(record.get(item)), as_text(record.get(column))) for record in records}
    distinct = {str(record) for record in records}
    return len(pairs) == len(dict(pairs)) <= len(distinct) - 10 and len(pairs) <= len(distinct) / 2


def _is_prose(cell: object) -> bool:
    """Five words, or five letters of a script that has no spaces."""
    return isinstance(cell, str) and bool(
        re.search(r"(\w{2,}\W* ){4}[^\W\d]|[\u0e00-\u0e7f\u3040-\u9fff]{5}", cell[:200])
    )
