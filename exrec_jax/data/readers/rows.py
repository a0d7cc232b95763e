"""What every reader yields, and how rows of cells under a header become records."""

import dataclasses
import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from exrec_jax.data.readers.errors import check_size
from exrec_jax.system.errors import InputError

HEADER_SEARCH_ROWS = 50
# A JSON record may leave out a field, and a column may be empty, so the columns are judged on this many rows.
ROWS_FOR_COLUMNS = 1000
BLOCK_ROWS = 20_000
TOTALS = ("total", "totals", "total:", "grand total")
_LONGEST_PATH = 100


@dataclasses.dataclass(frozen=True)
class Broken:
    """Stands for a line that cannot be parsed; the lines after it still can."""

    reason: str


class Block(dict[str, Any]):
    """Stands for consecutive rows, as an Arrow array for each column. Events come so, after their first rows."""


Row = tuple[int, dict[str, Any] | Broken]


@dataclasses.dataclass(frozen=True)
class RowSource:
    """Numbered rows, valid until the next table is taken.

    `inside` says that it is one of possibly several, and `split` is the source's name for its part, if it has one.
    """

    name: str
    rows: Iterator[Row]
    inside: bool = False
    split: str | None = None


@dataclasses.dataclass(frozen=True)
class Header:
    """A table's column names, the position of the first row under them, and how many of them were expected."""

    names: Sequence[Any]
    start: int
    matches: int


@functools.lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """A column's name as records hold it: trimmed, in lower case and without RecBole's `:type`."""
    name = " ".join(unicodedata.normalize("NFC", name).replace("\u200b", "").lower().split())
    return re.sub(r":(token|float)(_seq)?$", "", name)


def bare(name: str) -> str:
    """Reduces `Review Text`, `review_text` and `reviewText` to one spelling."""
    return re.sub(r"[\W_]+", "", column_key(name))


def with_column_keys(record: dict[Any, Any], parent: str = "") -> dict[str, Any]:
    """The record under its columns' names. The fields of an object in it are columns too, as in `reviewer.id`."""
    columns = dict(zip(_paths(parent, *record), record.values(), strict=True))
    if dict in map(type, record.values()):
        for path, value in list(columns.items()):
            if type(value) is dict and len(path) < _LONGEST_PATH:
                columns |= with_column_keys(value, f"{path}.")
    return columns


@functools.lru_cache(maxsize=256)
def _paths(parent: str, *keys: Any) -> list[str]:
    return [parent + column_key(str(key)) for key in keys]


def is_numbered(names: Iterable[str]) -> bool:
    """Whether these are the names that stand in for a missing header."""
    return list(names)[:1] == ["#1"]


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip()) or value != value


def find_header(rows: Sequence[Sequence[Any]], expect: Collection[str]) -> Header:
    """Finds the header among a table's first rows.

    The columns are named `#1`, `#2` and so on if there seems to be no header, or if `expect` holds numbers.
    """
    expected, numbered = {bare(name) for name in expect if not name.isdigit()}, any(map(str.isdigit, expect))
    filled = [[str(cell).strip() for cell in row if not is_blank(cell)] for row in rows]
    matches = [len(expected.intersection(bare(cell) for cell in row if len(cell) < 200)) for row in filled]
    at = matches.index(max(matches))
    # One match may be chance: a reviewer called Guest.
    if matches[at] > 1 or (matches[at] and not numbered and not _holds_data(filled[at])):
        return Header(_numbers(len(rows[at])) if numbered else rows[at], at + 1, matches[at])
    # Titles are narrower than the table below them.
    usual = _commonest(len(row) for row in filled if row)
    at = next((index for index, row in enumerate(filled) if len(row) >= usual), 0)
    # pandas names the columns of a table that had no header 0, 1, 2 and so on.
    counted = filled[at] == list(map(str, range(len(filled[at]))))
    if counted or not (numbered or _holds_data(filled[at])):
        return Header(rows[at], at + 1, 0)
    return Header(_numbers(max(_commonest(len(row) for row in rows if row), len(rows[at]))), 0, 0)


def _holds_data(cells: Sequence[str]) -> bool:
    """Whether a cell is a number, a rating, a date or a sentence, as no name is."""
    return any(
        re.fullmatch(r"(?s)[-\d.,/: ]+|\d.{0,12} stars?|true|false|.* .* .*[.!]", cell.lower()[-200:]) for cell in cells
    )


def _commonest(widths: Iterable[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _numbers(width: int) -> list[str]:
    return [f"#{number}" for number in range(1, width + 1)]


def _is_total(cells: Sequence[Any]) -> bool:
    """Whether this is a spreadsheet's line of sums: `Total`, then only numbers and gaps, and at least one gap."""
    if str(cells[0]).strip().lower() not in TOTALS:
        return False
    return any(map(is_blank, cells)) and all(is_blank(c) or re.fullmatch(r"[-\d.,\s]+", str(c)) for c in cells[1:])


def records_under(
    name: str, header: Header, rows: Iterable[tuple[int, list[Any] | Broken | Block]], expect: Collection[str]
) -> Iterator[Row]:
    """Pairs cells with the header's names. Blank rows, totals and repeats of the header are passed over."""
    names = list(header.names)
    keys = ["" if is_blank(cell) else column_key(str(cell)) for cell in names]
    expected = {bare(name) for name in expect}
    for key, count in Counter(keys).items():
        if key and count > 1 and (not expected or bare(key) in expected):
            raise InputError(f"{name} has {count} columns named {key!r}. Rename all but the one to be read.")
    # Cells under a trailing blank name are as likely the spill from an unquoted delimiter as a column.
    while keys and not keys[-1]:
        keys.pop()
    width = len(keys)
    for line, cells in rows:
        if isinstance(cells, Broken):
            yield line, cells
        elif isinstance(cells, Block):
            yield line, Block(zip(keys, cells.values(), strict=False))
        elif all(map(is_blank, cells)) or (width > 1 and (cells == names or _is_total(cells))):
            continue
        elif len(cells) > width and not all(map(is_blank, cells[width:])):
            yield (
                line,
                Broken(f"it has {len(cells)} cells under a header of {width}; quote cells that hold a delimiter"),
            )
        else:
            record = dict(zip(keys, cells if len(cells) >= width else cells + [""] * width, strict=False))
            record.pop("", None)
            yield line, record


def numbered_rows(name: str, records: Iterable[dict[Any, Any]]) -> Iterator[Row]:
    """Numbers a library's records from 1, under their columns' names, and refuses one that is too long."""
    for number, record in enumerate(records, 1):
        check_size(name, number, record.values())
        yield number, with_column_keys(record)
