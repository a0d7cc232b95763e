"""Streams recommendations into a file of JSON Lines, CSV or Parquet, which appears whole or not at all."""

import codecs
import contextlib
import csv
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from exrec_jax.reporting.formats import safe_cell
from exrec_jax.system import storage
from exrec_jax.system.errors import InputError

Rows = Iterator[dict[str, Any]]

_TEXT, _NUMBER, _FLAG = pa.string(), pa.float64(), pa.bool_()
SCHEMA = pa.schema(
    {
        "user": _TEXT,
        "rank": pa.int32(),
        **dict.fromkeys(("item", "title", "display", "declined", "caveat", "aspect"), _TEXT),
        **dict.fromkeys(("backers", "disputers"), pa.int32()),
        "because": pa.list_(pa.struct({"item": _TEXT, "title": _TEXT})),
        "evidence": pa.list_(_TEXT),
        **dict.fromkeys(("score", "rating", "predicted_rating"), _NUMBER),
        **dict.fromkeys(("popular", "quote", "new_user", "new_item", "cold_start"), _FLAG),
        "text": _TEXT,
        "notes": pa.list_(_TEXT),
        "sources": pa.list_(pa.struct({"review": _TEXT, "date": _TEXT, "rating": _NUMBER})),
        "caveat_backers": pa.int32(),
        "user_evidence": _TEXT,
        "checked": _FLAG,
    }
)
_GROUP_ROWS = 10_000
# A file that begins with this many of our columns was written here.
_TELLING = 8
_LONGEST_LINE = 1 << 20


def json_line(row: dict[str, Any]) -> str:
    return json.dumps({name: row[name] for name in SCHEMA.names}, ensure_ascii=False)


def _write_json(rows: Rows, file: IO[bytes]) -> None:
    file.writelines(f"{json_line(row)}\n".encode() for row in rows)


def _write_csv(rows: Rows, file: IO[bytes]) -> None:
    writer = csv.DictWriter(codecs.getwriter("utf-8")(file), [*SCHEMA.names, "because_titles"])
    writer.writeheader()
    for row in rows:
        liked = row["because"]
        row |= {"because": [each["item"] for each in liked], "because_titles": [each["title"] or "" for each in liked]}
        row["sources"] = [source["review"] or "" for source in row["sources"]]
        writer.writerow({name: _csv_cell(value) for name, value in row.items()})


def _csv_cell(value: Any) -> Any:
    value = " | ".join(value) if isinstance(value, list) else value
    return safe_cell(value) if isinstance(value, str) else value


def _write_parquet(rows: Rows, file: IO[bytes]) -> None:
    with pq.ParquetWriter(file, SCHEMA, compression="zstd") as writer:
        while group := list(itertools.islice(rows, _GROUP_ROWS)):
            writer.write_table(pa.Table.from_pylist(group, SCHEMA))


class _Format(NamedTuple):
    write: Callable[[Rows, IO[bytes]], None]
    columns: Callable[[IO[bytes]], Iterable[str]]


_FORMATS = {
    ".jsonl": _Format(_write_json, lambda file: json.loads(file.readline(_LONGEST_LINE))),
    ".csv": _Format(_write_csv, lambda file: file.readline(_LONGEST_LINE).decode().split(",")),
    ".parquet": _Format(_write_parquet, lambda file: pq.read_schema(file).names),
}


def check_destination(out: str) -> None:
    """Refuses a name that tells no format, and a path that holds anything but earlier recommendations."""
    path = storage.as_path(out)
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"--out takes its format from the file's name. End {out} in one of {', '.join(_FORMATS)}.")
    if not path.exists():
        return
    if not path.is_dir():
        with path.open("rb") as file, contextlib.suppress(ValueError, TypeError, RecursionError):
            columns = _FORMATS[path.suffix.lower()].columns(file) if path.stat().length else SCHEMA.names
            if list(columns)[:_TELLING] == SCHEMA.names[:_TELLING]:
                return
    raise InputError(f"{path} exists and is not recommendations, so it is left alone. Give --out another name.")


def write_lists(rows: Rows, out: str) -> None:
    path = storage.as_path(out)
    with storage.reporting_failure(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with storage.staged_file(path) as draft, draft.open("wb") as file:
            _FORMATS[path.suffix.lower()].write(rows, file)
