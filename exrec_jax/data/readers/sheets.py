"""Tables whose cells have types: the sheets of an xlsx workbook, and Parquet."""

import itertools
import re
import warnings
from collections.abc import Collection, Iterator
from typing import Any

import pyarrow.parquet as pq

from exrec_jax.data.readers.errors import MAX_NESTING, NotATable, check_size, reading, too_deep
from exrec_jax.data.readers.files import File, seekable
from exrec_jax.data.readers.frames import read_batches
from exrec_jax.data.readers.rows import HEADER_SEARCH_ROWS, Row, RowSource, find_header, is_blank, records_under
from exrec_jax.system.packages import require


def read_workbook(file: File, expect: Collection[str]) -> Iterator[RowSource]:
    """Yields the visible sheets whose headers best match `expect`, and so no cover sheet or summary."""
    openpyxl = require("openpyxl")
    try:
        with warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(file.stream, read_only=True, data_only=True)
    except Exception as error:  # openpyxl lets the errors of its zip and XML parsers through.
        raise NotATable(f"{file.name} is not a readable xlsx workbook ({error}). Save it again as xlsx.") from error
    try:
        sheets = []
        for sheet in workbook.worksheets:
            if sheet.sheet_state == "visible":
                rows = _sheet_rows(file.name, sheet)
                if head := list(itertools.islice(rows, HEADER_SEARCH_ROWS)):
                    header = find_header([cells for _, cells in head], expect)
                    sheets.append((sheet.title, header, itertools.chain(head[header.start :], rows)))
        best = max((header.matches for _, header, _ in sheets), default=0)
        for title, header, body in sheets:
            if header.matches >= min(best, 4):
                name = f"{file.name}, sheet {title!r}" if len(sheets) > 1 else file.name
                yield RowSource(name, records_under(name, header, body, expect), file.inside or len(sheets) > 1)
    finally:
        workbook.close()


def read_parquet(file: File) -> Iterator[Row]:
    with seekable(file.stream) as stream, reading(file.name):
        parquet = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        if any(1 + _depth(field.type) > MAX_NESTING for field in parquet.schema_arrow):
            raise too_deep(file.name, 1)
        yield from read_batches(file.name, parquet.iter_batches(batch_size=256))


def _depth(kind: Any) -> int:
    return max((1 + _depth(kind.field(index).type) for index in range(kind.num_fields)), default=0)


def _sheet_rows(name: str, sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    # Some writers declare a size of one cell, which read-only mode would believe.
    sheet.reset_dimensions()
    with reading(name):
        for number, row in enumerate(sheet.iter_rows(), 1):
            cells = [_shown(cell) for cell in row]
            if not all(map(is_blank, cells)):
                check_size(name, number, cells)
                yield number, cells


def _shown(cell: Any) -> Any:
    """A cell's value, with the leading zeros that its format shows and without xlsx's escapes."""
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, str):
        return re.sub(r"_x00([01][0-9A-F])_", lambda escape: chr(int(escape[1], 16)), value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    return value
