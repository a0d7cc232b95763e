"""The review tables in a list of sources, each with its columns' roles."""

import contextlib
import dataclasses
import itertools
import logging
import re
from collections.abc import Generator, Iterator, Mapping, Sequence

from exrec_jax.errors import InputError
from exrec_jax.readers.columns import MissingColumnError, assign_roles, likely_names
from exrec_jax.readers.files import open_files
from exrec_jax.readers.limits import RefusedError
from exrec_jax.readers.nete import is_index, is_pickle, is_quadruple, read_pickle
from exrec_jax.readers.records import read_tables
from exrec_jax.readers.rows import Broken, Row, RowSource
from exrec_jax.readers.values import parse_split

log = logging.getLogger(__name__)

# A JSON record may leave out a field, so the columns are those of this many rows together.
_ROWS_FOR_COLUMNS = 100
_NOT_TABLES = re.compile(r"(\.(md|pdf|html?|py|sh|png|jpe?g|docx?|ya?ml)|/(readme|licen[sc]e)[^/]*)$", re.IGNORECASE)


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

    names: Sequence[str]
    columns: Mapping[str, str]
    encoding: str | None
    timed: bool
    needs_text: bool = True

    def tables(self) -> Generator[ReviewTable]:
        for source in self.names:
            if source.startswith(("hf:", "tfds:")):
                yield from self._from_library(source)
            else:
                yield from self._from_files(source)

    def _from_library(self, source: str) -> Iterator[ReviewTable]:
        from exrec_jax.readers.hub import read_hub
        from exrec_jax.readers.tfds import read_tfds

        scheme, _, spec = source.partition(":")
        for table, split in (read_hub if scheme == "hf" else read_tfds)(spec):
            yield self._with_roles(table, parse_split(split))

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
                split = parse_split(stem) if file.inside or len(self.names) > 1 else None
                try:
                    if is_pickle(file):
                        tables = iter([RowSource(file.name, read_pickle(file), file.inside)])
                    else:
                        tables = read_tables(file, expect, self.encoding)
                    for table in tables:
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

    def _with_roles(self, table: RowSource, split: str | None) -> ReviewTable:
        head = list(itertools.islice(table.rows, _ROWS_FOR_COLUMNS))
        records = [record for _, record in head if not isinstance(record, Broken)]
        if not records:
            fault = next((f" Line {line}: {row.reason}." for line, row in head if isinstance(row, Broken)), "")
            raise MissingColumnError(f"{table.name} has no rows.{fault} Give a header, then one review a row.")
        names = dict.fromkeys(name for record in records for name in record)
        try:
            roles = assign_roles(table.name, names, self.columns, self.timed)
        except MissingColumnError:
            if self.needs_text or table.inside:
                raise
            roles = assign_roles(table.name, names, {"text": "", **self.columns}, self.timed)
            if any(_is_prose(record.get(name)) for name in names.keys() - roles.values() for record in records):
                raise
        sentences = (record.get("sentence") for record in records)
        annotated = any(isinstance(found, list) and any(map(is_quadruple, found)) for found in sentences)
        return ReviewTable(table.name, itertools.chain(head, table.rows), roles, split, annotated, list(names))


def _is_prose(cell: object) -> bool:
    """Five words, or five letters of a script that has no spaces."""
    return isinstance(cell, str) and bool(
        re.search(r"(\w{2,}\W* ){4}[^\W\d]|[\u0e00-\u0e7f\u3040-\u9fff]{5}", cell[:200])
    )
