"""Tables in memory: pandas, Polars, Arrow and whatever else offers Arrow's stream interface."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol, runtime_checkable

import pyarrow as pa

from exrec_jax.data.readers.errors import MAX_RECORD_CHARACTERS, check_size
from exrec_jax.data.readers.rows import Row, column_key, with_column_keys
from exrec_jax.system.errors import InputError

_BATCH_ROWS = 256


@runtime_checkable
class Frame(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def read_frame(name: str, frame: Any) -> Iterator[Row]:
    if hasattr(frame, "iloc"):
        return _read_pandas(name, frame)
    try:
        return read_batches(name, pa.RecordBatchReader.from_stream(frame))
    except pa.ArrowException as error:
        raise InputError(f"The {name} is not a table ({error}). Give one with a column for each field.") from error


def read_batches(name: str, batches: Iterable[pa.RecordBatch]) -> Iterator[Row]:
    """Yields the rows, numbered from 1."""
    parts = (batch.slice(start, _BATCH_ROWS) for batch in batches for start in range(0, len(batch), _BATCH_ROWS))
    number = 0
    for part in parts:
        nested, large = (
            any(map(pa.types.is_struct, part.schema.types)),
            part.get_total_buffer_size() > MAX_RECORD_CHARACTERS,
        )
        for record in part.rename_columns(list(map(column_key, part.column_names))).to_pylist():
            number += 1
            record = with_column_keys(record) if nested else record
            if large:
                check_size(name, number, record.values())
            yield number, record


def _read_pandas(name: str, frame: Any) -> Iterator[Row]:
    """Not through Arrow, which refuses a column that mixes 17 and "u17". A named index counts as a column."""
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    for start in range(0, len(frame), _BATCH_ROWS):
        part = frame.iloc[start : start + _BATCH_ROWS].reset_index(levels).astype(object)
        for number, record in enumerate(part.where(part.notna(), None).to_dict("records"), start + 1):
            check_size(name, number, record.values())
            yield number, with_column_keys(record)
