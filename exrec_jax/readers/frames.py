"""Tables in memory: pandas, Polars, Arrow and whatever else offers Arrow's stream interface."""

from collections.abc import Iterator
from typing import Any, Protocol, runtime_checkable

import pyarrow as pa

from exrec_jax.readers.limits import check_size
from exrec_jax.readers.rows import Row, with_column_keys

_BATCH_ROWS = 1024


@runtime_checkable
class Frame(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def read_frame(name: str, frame: Any) -> Iterator[Row]:
    """Yields the rows, numbered from 1."""
    for number, record in enumerate(_pandas_rows(frame) if hasattr(frame, "iloc") else _arrow_rows(frame), 1):
        check_size(name, number, record.values())
        yield number, with_column_keys(record)


def _arrow_rows(frame: Frame) -> Iterator[dict[Any, Any]]:
    for batch in pa.RecordBatchReader.from_stream(frame):
        for start in range(0, len(batch), _BATCH_ROWS):
            yield from batch.slice(start, _BATCH_ROWS).to_pylist()


def _pandas_rows(frame: Any) -> Iterator[dict[Any, Any]]:
    """Not through Arrow, which refuses a column that mixes 17 and "u17". A named index counts as a column."""
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    for start in range(0, len(frame), _BATCH_ROWS):
        part = frame.iloc[start : start + _BATCH_ROWS].reset_index(levels).astype(object)
        yield from part.where(part.notna(), None).to_dict("records")
