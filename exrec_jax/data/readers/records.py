"""Records and lines from any file that a user brings."""

import contextlib
import itertools
import re
from collections.abc import Collection, Iterator
from typing import Any

from exrec_jax.data.readers.delimited import find_keys, holds_sequences, read_delimited, read_key_values, read_sequences
from exrec_jax.data.readers.errors import NotATable
from exrec_jax.data.readers.files import File, decode, open_files, split_lines
from exrec_jax.data.readers.json_rows import looks_like_json, read_json
from exrec_jax.data.readers.rows import Broken, RowSource
from exrec_jax.data.readers.typed_tables import read_parquet, read_workbook
from exrec_jax.system.errors import InputError
from exrec_jax.system.storage import PathLike


def read_records(path: PathLike, expect: Collection[str] = ()) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields (line number, row) from a table in any of the formats, compressed or not.

    Keys are trimmed and in lower case. Values are as the file holds them: `as_label` reads an ID and `parse_rating`
    a rating. `expect` lists likely column names, which help to tell the header from titles above it.
    """
    with contextlib.closing(open_files(path)) as files:
        for file in files:
            for table in read_tables(file, expect):
                for line, record in table.rows:
                    if isinstance(record, Broken):
                        raise InputError(f"{table.name}, line {line}: {record.reason}. Mend or remove the line.")
                    yield line, record


def read_lines(path: PathLike) -> Iterator[str]:
    """Yields the decoded, decompressed lines of a text file, without their endings."""
    with contextlib.closing(open_files(path)) as files:
        for file in files:
            yield from split_lines(file.name, decode(file))


def read_tables(
    file: File, expect: Collection[str] = (), encoding: str | None = None, usual: bool = False, *, events: bool = False
) -> Iterator[RowSource]:
    """Yields the file's table, or one for each sheet of a workbook. `encoding` and `usual` are as for `decode`.

    Only a file of `events` may be lines of a user and then items, or come in blocks.
    """
    if file.head.startswith(b"PK\x03\x04"):
        yield from read_workbook(file, expect)
    elif file.head.startswith(b"PAR1\x15"):
        yield RowSource(file.name, read_parquet(file, in_blocks=events), file.inside)
    elif file.head.startswith(b"\xd0\xcf\x11\xe0"):
        raise NotATable(f"{file.name} is an old (.xls) or password-protected workbook. Save it as xlsx or CSV.")
    else:
        blocks = decode(file, encoding, usual)
        head = next(blocks)
        if re.match(r"\s*<(\?xml|!|[\w:.-]+(\s[^<>]*)?>\s*<)", head):
            raise NotATable(f"{file.name} is XML or HTML, which is not read. Export the reviews as CSV, JSON or xlsx.")
        if looks_like_json(head):
            rows = read_json(file.name, head, blocks, expect)
        elif events and holds_sequences(head, expect):
            rows = read_sequences(split_lines(file.name, itertools.chain([head], blocks)))
        else:
            lines, keys = split_lines(file.name, itertools.chain([head], blocks)), find_keys(head)
            if keys:
                rows = read_key_values(file.name, lines, keys)
            else:
                rows = read_delimited(file.name, lines, expect, in_blocks=events)
        yield RowSource(file.name, rows, file.inside)
