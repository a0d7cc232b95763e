"""Reads any system's output: a table with named columns, or the generated.txt of PETER and PEPLER."""

import itertools
import os
import pathlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from exrec_jax.data.readers.records import read_lines, read_records
from exrec_jax.data.readers.rows import bare, is_blank
from exrec_jax.data.readers.values import as_label, as_text, parse_rating
from exrec_jax.system.errors import InputError

# Each column's names, the preferred one first. `real` and `fake` are what PETER's descendants write.
_COLUMNS = {
    "reference": ("reference", "references", "ref", "target", "gold", "ground_truth", "real"),
    "explanation": ("explanation", "explanations", "output", "prediction", "hypothesis", "generated", "fake"),
    "display": ("display",),
    "user": ("user", "user_id"),
    "item": ("item", "item_id"),
    "feature": ("feature",),
    "rating": ("rating", "true_rating"),
    "predicted_rating": ("predicted_rating", "pred_rating"),
    "sees": ("sees",),
}
_SEEN = ("rating", "feature", "opinion", "reference")
_TABLE_NAME = re.compile(r"\.(csv|tsv|jsonl?|ndjson|parquet|xlsx?)(\.\w+)?$", re.IGNORECASE)
_SWALLOWED = re.compile(r"(?!<bos>).*'<eos>(\s|<pad>)*")
_WITH_REFERENCES = ("reference", "explanation")
_WITH_IDS = ("user", "item", "explanation")
_EXPECTED = [name for names in _COLUMNS.values() for name in names]
_BLOCKS = "Each block must be a reference, optionally PETER's context words, an output, and then one blank line."


def read_predictions(path: str) -> list[dict[str, Any]]:
    """Returns rows like those of predictions.jsonl, with the columns that the file has.

    If the first row has a reference, all have. If not, all have a user and an item.
    """
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder. Give a file, such as RUN/eval/test/predictions.jsonl.")
    records = read_records(path, expect=_EXPECTED)
    try:
        first = next(records, None)
        if first is None:
            raise InputError(f"{path} has no rows to score. It needs the columns reference and explanation.")
        found = _find_columns(path, *first, needed=())
        needed = _WITH_IDS if "reference" not in found and {"user", "item"} <= found.keys() else _WITH_REFERENCES
        _find_columns(path, *first, needed)
    except InputError:
        if _TABLE_NAME.search(path):
            raise
        if pathlib.Path(path).is_fifo():
            raise InputError(f"{path} is a pipe that holds no table. Give a generated.txt as a file.") from None
        return _read_blocks(path, list(read_lines(path)))
    return _read_table(path, itertools.chain([first], records), needed)


def read_answers(path: str) -> list[dict[str, Any]]:
    """Returns the rows of a table in which each has a user and an item."""
    if not (rows := _read_table(path, read_records(path, expect=_EXPECTED), _WITH_IDS)):
        raise InputError(f"{path} has no rows to score. It needs the columns user, item and explanation.")
    return rows


def parse_sees(place: str, value: Any) -> list[str] | None:
    """Reads a list, or words such as "rating, feature" or "nothing". None stands for no declaration."""
    if is_blank(value) or value == "unknown":
        return None
    words = re.findall(r"[^\s,;+|'\"\[\]]+", str(value).lower())
    if wrong := [word for word in words if word not in (*_SEEN, "nothing")]:
        raise InputError(f"{place}: sees cannot be {wrong[0][:50]!r}. Write nothing, or any of {', '.join(_SEEN)}.")
    return all_seen([words])


def all_seen(declarations: Iterable[Sequence[str] | None]) -> list[str] | None:
    """Joins declarations, so that none can hide what another admits. None if there is none."""
    given = [each for each in declarations if each is not None]
    return [name for name in _SEEN if any(name in each for each in given)] if given else None


def _find_columns(path: str, line: int, record: Mapping[str, Any], needed: Sequence[str]) -> dict[str, str]:
    keys = {bare(key): key for key in record}
    found = {}
    for column, names in _COLUMNS.items():
        present = [keys[bare(name)] for name in names if bare(name) in keys]
        if len(present) > 1 and bare(column) not in keys:
            raise InputError(f"{path} has both {present[0]!r} and {present[1]!r}. Rename the one to score {column!r}.")
        if present:
            found[column] = present[0]
        elif column in needed:
            raise InputError(
                f"{path}, line {line}: there is no {column}, only {', '.join(map(repr, record)) or 'an empty row'}. "
                f"Every row needs the columns {', '.join(needed[:-1])} and {needed[-1]}."
            )
    return found


def _read_table(
    path: str, records: Iterable[tuple[int, dict[str, Any]]], needed: Sequence[str]
) -> list[dict[str, Any]]:
    layouts: dict[tuple[str, ...], dict[str, str]] = {}
    rows = []
    for line, record in records:
        if (keys := tuple(record)) not in layouts:
            layouts[keys] = _find_columns(path, line, record, needed)
        row = {column: _read_cell(f"{path}, line {line}", column, record[key]) for column, key in layouts[keys].items()}
        if empty := next((column for column in needed if column != "explanation" and not row[column]), None):
            raise InputError(f"{path}, line {line}: the {empty} is empty. Give every output one, or remove the row.")
        rows.append(row)
    return rows


def _read_cell(place: str, column: str, value: Any) -> Any:
    if column == "sees":
        return parse_sees(place, value)
    if isinstance(value, list | dict):
        raise InputError(f"{place}: {column} holds several values. Give one; join tokens with spaces.")
    if column in ("reference", "explanation", "display"):
        return as_text(value)
    if is_blank(value):
        return None
    if column in ("user", "item", "feature"):
        return as_label(value)
    if (rating := parse_rating(value)) is None:
        raise InputError(f"{place}: {column} is {str(value)[:50]!r}, which is not a number. Correct it.")
    return rating


def _read_blocks(path: str, lines: Sequence[str]) -> list[dict[str, Any]]:
    """Goes by position, since an empty output is a blank line too and must not end its block."""
    filled = [number for number, line in enumerate(lines) if line.strip()]
    if not filled:
        raise InputError(f"{path} is empty. Give a file with references and explanations.")
    start, end = filled[0], filled[-1] + 1
    if lines[start].lstrip().startswith("{"):
        raise InputError(f"{path} looks like JSON Lines. Every row needs the fields reference and explanation.")
    flaws = {size: _first_flaw(lines, start, end, size) for size in (2, 3)}
    size = next((size for size, flaw in flaws.items() if flaw is None), None)
    if size is None:
        line = max(flaw or 0 for flaw in flaws.values()) + 1
        raise InputError(
            f"{path}, line {line}: this is neither a table with the columns reference and explanation, nor a "
            f"generated.txt with as many outputs as references. {_BLOCKS}"
        )
    pairs = [(lines[at], lines[at + size - 1]) for at in range(start, end, size + 1)]
    if size == 3 and not any(output.strip() for _, output in pairs):
        raise InputError(f"{path} has either two blank lines after each block or only empty outputs. {_BLOCKS}")
    # GPT-2's decoding glues the end token to a final apostrophe, and the programs that wrote these files score such a
    # reference as it stands. Doing the same for those few rows gives the figures in their logs.
    return [
        {
            "reference": reference if _SWALLOWED.fullmatch(reference) else _unwrap(reference),
            "explanation": _unwrap(output),
        }
        for reference, output in pairs
    ]


def _first_flaw(lines: Sequence[str], start: int, end: int, size: int) -> int | None:
    """The first line that does not fit blocks of `size` lines, each followed by a blank one."""
    for at in range(start, end, size + 1):
        if not lines[at].strip() or at + size > len(lines):
            return at
        if at + size < end and lines[at + size].strip():
            return at + size
    return None


def _unwrap(line: str) -> str:
    """Drops the markers, and whatever a batched decoder went on to write after the end token."""
    return " ".join(re.sub("<bos>|<pad>", " ", line.partition("<eos>")[0]).split())
