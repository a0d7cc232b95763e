"""Tables whose cells have types: xlsx, Parquet, and pandas, Polars and Arrow tables in memory."""

import itertools
import json
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import pyarrow as pa
import pyarrow.parquet as pq

from exrec_jax.data.readers.errors import MAX_NESTING, MAX_RECORD_CHARACTERS, NotATable, check_size, reading, too_deep
from exrec_jax.data.readers.files import File, seekable
from exrec_jax.data.readers.rows import (
    BLOCK_ROWS,
    HEADER_SEARCH_ROWS,
    Block,
    Row,
    RowSource,
    column_key,
    find_header,
    is_blank,
    numbered_rows,
    records_under,
    with_column_keys,
)
from exrec_jax.data.readers.values import parse_rating, parse_thumb
from exrec_jax.system.errors import InputError
from exrec_jax.system.packages import require

_BATCH_ROWS = 256


@runtime_checkable
class Frame(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def read_frame(name: str, frame: Any) -> Iterator[Row]:
    if hasattr(frame, "iloc"):
        return numbered_rows(name, _pandas_records(frame))
    try:
        batches = pa.RecordBatchReader.from_stream(frame)
        return with_labels(_read_batches(name, batches), class_labels(batches.schema))
    except pa.ArrowException as error:
        raise InputError(f"The {name} is not a table ({error}). Give one with a column for each field.") from error


def _read_batches(name: str, batches: Iterable[pa.RecordBatch]) -> Iterator[Row]:
    """Does what `numbered_rows` does, in half the time, by judging a batch at once."""
    parts = (batch.slice(start, _BATCH_ROWS) for batch in batches for start in range(0, len(batch), _BATCH_ROWS))
    number = 0
    for part in parts:
        nested = any(map(pa.types.is_struct, part.schema.types))
        large = part.get_total_buffer_size() > MAX_RECORD_CHARACTERS
        for record in part.rename_columns(list(map(column_key, part.column_names))).to_pylist():
            number += 1
            record = with_column_keys(record) if nested else record
            if large:
                check_size(name, number, record.values())
            yield number, record


def class_labels(schema: pa.Schema) -> dict[str, list[str]]:
    """The names of the classes of each column that Hugging Face's datasets stores by index."""
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return {name: kind["names"] for name, kind in features.items() if isinstance(kind, dict) and "names" in kind}


def with_labels(rows: Iterator[Row], labels: Mapping[str, Sequence[str]]) -> Iterator[Row]:
    """Puts its class's name in the place of each index, where the names are ratings: the first class of five is 1."""
    named = {
        column_key(column): dict(enumerate(names))
        for column, names in labels.items()
        if names and all(parse_rating(name) is not None or parse_thumb(name) is not None for name in names)
    }
    for line, record in rows:
        if isinstance(record, dict):
            for column, names in named.items():
                record[column] = names.get(record.get(column))  # type: ignore[arg-type]
        yield line, record


def _pandas_records(frame: Any) -> Iterator[dict[Any, Any]]:
    """Not through Arrow, which refuses a column that mixes 17 and "u17". A named index counts as a column."""
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    for start in range(0, len(frame), _BATCH_ROWS):
        part = frame.iloc[start : start + _BATCH_ROWS].reset_index(levels).astype(object)
        yield from part.where(part.notna(), None).to_dict("records")


def read_workbook(file: File, expect: Collection[str]) -> Iterator[RowSource]:
    """Yields the visible sheets whose headers best match `expect`, and so no cover sheet or summary."""
    openpyxl = require("openpyxl", extra="excel")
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


def read_parquet(file: File, *, in_blocks: bool = False) -> Iterator[Row]:
    with seekable(file.stream) as stream, reading(file.name):
        parquet = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        if any(1 + _depth(field.type) > MAX_NESTING for field in parquet.schema_arrow):
            raise too_deep(file.name, 1)
        in_blocks &= not any(map(pa.types.is_nested, parquet.schema_arrow.types))
        batches = parquet.iter_batches(BLOCK_ROWS if in_blocks else _BATCH_ROWS)
        rows = _read_batches(file.name, itertools.islice(batches, 1 if in_blocks else None))
        yield from with_labels(rows, class_labels(parquet.schema_arrow))
        for number, batch in enumerate(batches, 1):
            yield number * BLOCK_ROWS + 1, Block(zip(map(column_key, batch.column_names), batch.columns, strict=True))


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
