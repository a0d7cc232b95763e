"""What every reader yields, and how rows of cells under a header become records."""

import dataclasses
import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from exrec_jax.readers.limits import RefusedError

HEADER_SEARCH_ROWS = 50


@dataclasses.dataclass(frozen=True)
class Broken:
    """Stands for a line that cannot be parsed; the lines after it still can."""

    reason: str


Row = tuple[int, dict[str, Any] | Broken]


@dataclasses.dataclass(frozen=True)
class RowSource:
    """Numbered rows, valid until the next table is taken. `inside` says that it is one of possibly several."""

    name: str
    rows: Iterator[Row]
    inside: bool = False


@functools.lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """A column's name as records hold it: trimmed, in lower case and without RecBole's `:type`."""
    name = " ".join(unicodedata.normalize("NFC", name).replace("\u200b", "").lower().split())
    return re.sub(r":(token|float)(_seq)?$", "", name)


def bare(name: str) -> str:
    """Reduces `Review Text`, `review_text` and `reviewText` to one spelling."""
    return re.sub(r"[\W_]+", "", column_key(name))


def with_column_keys(record: dict[Any, Any]) -> dict[str, Any]:
    return {column_key(str(key)): value for key, value in record.items()}


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip()) or value != value


def find_header(rows: Sequence[Sequence[Any]], expect: Collection[str]) -> tuple[int, int]:
    """Returns the header's position among a table's first rows, and how many of the expected names it holds."""
    expected = {bare(name) for name in expect}
    filled = [[str(cell) for cell in row if not is_blank(cell)] for row in rows]
    matches = [len(expected.intersection(bare(cell) for cell in row if len(cell) < 200)) for row in filled]
    if any(matches):
        return matches.index(max(matches)), max(matches)
    # Titles are narrower than the table below them.
    widths = Counter(len(row) for row in filled if row)
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    return next((index for index, row in enumerate(filled) if len(row) >= usual), 0), 0


def _is_total(cells: Sequence[Any]) -> bool:
    """Whether this is a spreadsheet's line of sums: `Total`, then only numbers and gaps, and at least one gap."""
    if str(cells[0]).strip().lower() not in ("total", "totals", "total:", "grand total"):
        return False
    return any(map(is_blank, cells)) and all(is_blank(c) or re.fullmatch(r"[-\d.,\s]+", str(c)) for c in cells[1:])


def records_under(
    name: str, header: Sequence[Any], rows: Iterable[tuple[int, Sequence[Any] | Broken]], expect: Collection[str]
) -> Iterator[Row]:
    """Pairs cells with the header's names. Blank rows, totals and repeats of the header are passed over."""
    keys = ["" if is_blank(cell) else column_key(str(cell)) for cell in header]
    expected = {bare(name) for name in expect}
    for key, count in Counter(keys).items():
        if key and count > 1 and (not expected or bare(key) in expected):
            raise RefusedError(f"{name} has {count} columns named {key!r}. Rename all but the one to be read.")
    # Cells under a trailing blank name are as likely the spill from an unquoted delimiter as a column.
    while keys and not keys[-1]:
        keys.pop()
    width = len(keys)
    for line, cells in rows:
        if isinstance(cells, Broken):
            yield line, cells
        elif all(map(is_blank, cells)) or (width > 1 and (list(cells) == list(header) or _is_total(cells))):
            continue
        elif len(cells) > width and not all(map(is_blank, cells[width:])):
            yield (
                line,
                Broken(f"it has {len(cells)} cells under a header of {width}; quote cells that hold a delimiter"),
            )
        else:
            record = dict(zip(keys, [*cells, *[""] * (width - len(cells))], strict=False))
            record.pop("", None)
            yield line, record
