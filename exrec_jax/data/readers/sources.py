"""The review tables in a list of sources, each with its columns' roles."""

import contextlib
import dataclasses
import logging
import os
import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import TypeGuard

from exrec_jax.data.readers.columns import likely_names
from exrec_jax.data.readers.errors import EmptySource, MissingColumn, NotATable
from exrec_jax.data.readers.files import File, open_files
from exrec_jax.data.readers.frames import Frame, read_frame
from exrec_jax.data.readers.hub import read_hub
from exrec_jax.data.readers.nete import is_index, is_pickle, read_pickle
from exrec_jax.data.readers.records import read_tables
from exrec_jax.data.readers.review_tables import ReviewTable, review_table
from exrec_jax.data.readers.rows import RowSource
from exrec_jax.data.readers.tfds import read_tfds
from exrec_jax.system.errors import InputError
from exrec_jax.system.storage import PathLike

log = logging.getLogger(__name__)

Source = PathLike | Frame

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
class Sources:
    """Without `needs_text`, a lone table that has no column of prose is read as ratings alone."""

    names: Sequence[str | Frame]
    columns: Mapping[str, str]
    encoding: str | None
    timed: bool
    needs_text: bool = True
    earlier_roles: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def lone_path(self) -> str | None:
        """The source, if it is one file or folder."""
        first = self.names[0]
        return first if len(self.names) == 1 and _is_path(first) else None

    def tables(self) -> Generator[ReviewTable]:
        """Passes over what else a folder, archive or workbook holds, provided that it holds reviews too."""
        for source in self.names:
            found = False
            passed_over: list[InputError] = []
            with contextlib.closing(self._row_sources(source, passed_over)) as tables:
                for table in tables:
                    try:
                        reviews = self._with_roles(table)
                    except (EmptySource, MissingColumn, NotATable) as error:
                        if not _is_path(source) and not isinstance(error, EmptySource):
                            raise
                        passed_over.append(error)
                    else:
                        found = True
                        yield reviews
            if not found:
                raise _no_reviews(source, passed_over)
            for reason in passed_over:
                log.warning("Passed over: %s", str(reason).partition(" Its columns")[0])

    def _row_sources(self, source: str | Frame, passed_over: list[InputError]) -> Generator[RowSource]:
        if not isinstance(source, str):
            yield RowSource(name := source_name(source), read_frame(name, source))
        elif source.startswith(_LIBRARIES):
            scheme, _, spec = source.partition(":")
            yield from (read_hub if scheme == "hf" else read_tfds)(spec)
        else:
            with contextlib.closing(open_files(source)) as files:
                for file in files:
                    try:
                        yield from self._tables_in(file)
                    except NotATable as error:
                        passed_over.append(error)

    def _tables_in(self, file: File) -> Iterator[RowSource]:
        if is_index(file) or (file.inside and _NOT_TABLES.search(file.name)):
            return
        # A lone train.csv is only a file with that name.
        stem = re.split(r"[/\\]", file.name)[-1].partition(".")[0]
        split = stem if file.inside or len(self.names) > 1 else None
        tables = read_pickle(file) if is_pickle(file) else read_tables(file, likely_names(self.columns), self.encoding)
        yield from (dataclasses.replace(table, split=table.split or split) for table in tables)

    def _with_roles(self, table: RowSource) -> ReviewTable:
        return review_table(
            table, self.columns, self.earlier_roles, timed=self.timed, needs_text=self.needs_text or table.inside
        )


def _is_path(source: str | Frame) -> TypeGuard[str]:
    return isinstance(source, str) and not source.startswith(_LIBRARIES)


def _no_reviews(source: str | Frame, passed_over: Sequence[InputError]) -> InputError:
    message, kinds = "\n".join(map(str, passed_over[:10])), set(map(type, passed_over))
    if MissingColumn in kinds:
        return MissingColumn(message)
    if kinds == {EmptySource}:
        return EmptySource(message)
    return InputError(message or f"{source} holds no reviews. Give a file that does.")
