"""Whole reviews. Being many times the size of the splits, they stay in a Parquet file until they are asked for."""

import contextlib
import hashlib
import io
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from exrec_jax.data.corpus.review_ids import ReviewIds, wording_of
from exrec_jax.system.errors import InputError

# No value is null: an anonymous user and a missing text are "", and a missing rating or time is NaN.
REVIEW_SCHEMA = pa.schema(
    [
        ("user", pa.string()),
        ("item", pa.string()),
        ("rating", pa.float64()),
        ("text", pa.string()),
        ("time", pa.float64()),
        ("split", pa.string()),
    ]
)
# `review` is the ID. `address` is a keyed hash of the reviewer's e-mail address, or empty. `wording` is a hash of
# the text, by which copies are found without reading it.
IDENTIFIED_SCHEMA = pa.schema(
    [*REVIEW_SCHEMA, ("review", pa.string()), ("address", pa.string()), ("wording", pa.int64())]
)
BATCH_ROWS = 10_000


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Gives the columns of `schema` its types and no nulls: other tools, such as pandas, write them otherwise.

    Raises `ValueError`, with what the table has wrong, as in "has no column 'user'".
    """
    for field in schema:
        if field.name not in table.column_names:
            raise ValueError(f"has no column {field.name!r}")
        try:
            column = table[field.name].cast(field.type)
        except pa.ArrowException as error:
            raise ValueError(f"has a column {field.name!r} that is not of type {field.type}") from error
        if column.null_count:
            column = column.fill_null("" if field.type == pa.string() else np.nan)
        table = table.set_column(table.column_names.index(field.name), field, column)
    return table


def identified(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Makes tables of `IDENTIFIED_SCHEMA` from those of `REVIEW_SCHEMA`. A row that has an ID keeps it."""
    ids = ReviewIds()
    for table in tables:
        for name in ("review", "address"):
            if name not in table.column_names:
                table = table.append_column(name, pa.repeat("", len(table)))
        if "wording" not in table.column_names:
            wordings = [wording_of(text or "")[0] for text in table["text"].to_pylist()]
            table = table.append_column("wording", pa.array(wordings, pa.int64()))
        yield ids.fill(conform(table, IDENTIFIED_SCHEMA).select(IDENTIFIED_SCHEMA.names))


def joined(strings: pa.Array, separator: str) -> pa.Scalar:
    return pc.binary_join(pa.ListArray.from_arrays([0, len(strings)], strings), separator)[0]


def hash_rows(tables: Iterable[pa.Table]) -> bytes:
    """A hash of the values, however the rows are divided among tables and chunks."""
    hashes: dict[tuple[str, str], Any] = {}
    for table in tables:
        for batch in filter(len, table.to_batches()):
            for name, column in zip(batch.column_names, batch.columns, strict=True):
                if column.type == pa.string():
                    parts = {"lengths": pc.binary_length(column).to_numpy(), "bytes": joined(column, "").as_buffer()}
                else:
                    parts = {"values": np.nan_to_num(column.to_numpy(), nan=-np.inf)}
                for part, data in parts.items():
                    hashes.setdefault((name, part), hashlib.sha256()).update(data)
    return hashlib.sha256(b"".join(found.digest() for found in hashes.values())).digest()


def scratch_file(owner: object) -> IO[bytes]:
    """A temporary file that lasts as long as `owner`. It has no name, so even a killed process leaves nothing."""
    with writing_scratch():
        file = tempfile.TemporaryFile()  # noqa: SIM115
    weakref.finalize(owner, _close, file)
    return file


@contextlib.contextmanager
def writing_scratch() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"A temporary file could not be written: {error}. Free some space, or set TMPDIR to another folder."
        ) from error


def _close(file: IO[bytes]) -> None:
    # After a full disk, closing tries to write once more.
    with contextlib.suppress(OSError):
        file.close()


class ReviewFile:
    """Holds its file open, so that the rows outlive the replacement or removal of the folder that they came from."""

    def __init__(self, file: IO[bytes] | None = None, fail: Callable[[str], Exception] = InputError) -> None:
        """`fail` makes the error for a damaged file, from what is wrong with it."""
        self._file, self._fail = file or scratch_file(self), fail
        weakref.finalize(self, _close, self._file)

    @classmethod
    def of(cls, tables: Iterable[pa.Table]) -> Self:
        """Streams tables of `REVIEW_SCHEMA` into a temporary file, with an ID for each row."""
        made = cls()
        options = {"compression": "zstd", "use_dictionary": ["item", "split"], "write_statistics": False}
        with writing_scratch():
            with pq.ParquetWriter(made._file, IDENTIFIED_SCHEMA, write_page_checksum=True, **options) as writer:
                for table in identified(filter(len, tables)):
                    writer.write_table(table, BATCH_ROWS)
            made._file.flush()
        return made

    def __len__(self) -> int:
        return int(self._open().metadata.num_rows)

    @property
    def has_ids(self) -> bool:
        return set(IDENTIFIED_SCHEMA.names) <= set(self._open().schema_arrow.names)

    def __reduce__(self) -> tuple[Any, ...]:
        data = io.BytesIO()
        self.copy_to(data)
        return type(self), (data,)

    def tables(self) -> Iterator[pa.Table]:
        """Yields the rows in order, a part at a time, with IDs if the file has them."""
        parquet, schema = self._open(), IDENTIFIED_SCHEMA if self.has_ids else REVIEW_SCHEMA
        for group in range(parquet.num_row_groups):
            try:
                table = parquet.read_row_group(group, use_threads=False)
            except (pa.ArrowException, OSError) as error:
                raise self._fail(f"cannot be read ({error})") from error
            try:
                table = conform(table, schema)
            except ValueError as error:
                raise self._fail(str(error)) from error
            yield table.select(schema.names)

    def copy_to(self, target: IO[bytes]) -> None:
        self._file.seek(0)
        shutil.copyfileobj(self._file, target)

    def _open(self) -> pq.ParquetFile:
        try:
            return pq.ParquetFile(self._file, page_checksum_verification=True, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise self._fail(f"cannot be read ({error})") from error
