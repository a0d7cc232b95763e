"""CSV and TSV: finds the delimiter and the header, and confines a stray quote's damage to its own line."""

import collections
import csv
import itertools
import re
from collections.abc import Collection, Iterable, Iterator

from exrec_jax.readers.limits import MAX_RECORD_CHARACTERS, too_long
from exrec_jax.readers.rows import HEADER_SEARCH_ROWS, Broken, Row, column_key, find_header, records_under

_DELIMITERS = ("\t", ",", ";", "|")
# Amazon's US files never quote, so a cell that begins and ends with a quote keeps both.
_AMAZON_US = {"customer_id", "star_rating", "review_body", "marketplace"}
_NUMBER = re.compile(r"\d+([.,]\d+)?")


def read_delimited(name: str, lines: Iterator[str], expect: Collection[str]) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_CHARACTERS))
    numbered = itertools.dropwhile(lambda pair: not pair[1].strip(), enumerate(lines, 1))
    head = list(itertools.islice(numbered, HEADER_SEARCH_ROWS))
    delimiters: Iterable[str] = _DELIMITERS
    if head and (declared := re.fullmatch(r'"?sep=(.)"?\W*', head[0][1], re.IGNORECASE)):
        delimiters, head = [declared[1]], head[1:]
    if not head:
        return
    delimiter, position, header = _find_layout([line for _, line in head], delimiters, expect)
    body = itertools.chain(head[position + 1 :], numbered)
    rows: Iterable[tuple[int, list[str] | Broken]]
    if delimiter == "\t" and _AMAZON_US.issubset(map(column_key, header)) and '"' not in head[position][1]:
        rows = _RowParser(name, body, delimiter, len(header)).rows(quoting=False)
    else:
        rows = _RowParser(name, body, delimiter, len(header)).rows()
    yield from records_under(name, header, rows, expect)


def _find_layout(lines: list[str], delimiters: Iterable[str], expect: Collection[str]) -> tuple[str, int, list[str]]:
    """Returns the delimiter, the header's position and its cells. A one-column file gets the tab."""
    layouts = []
    for delimiter in delimiters:
        rows = [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []) for line in lines]
        position, matches = find_header(rows, expect)
        width = len(rows[position])
        agreeing = sum(len(row) == width for row in rows) if width > 1 and position < 10 else 0
        # With no expected name to go by, commas in a one-column file's prose must not pass for a table.
        if not matches and position > 0 and agreeing < max(2, 0.6 * sum(map(bool, rows[position:]))):
            agreeing = 0
        layouts.append(((matches, -position if matches else 0, agreeing), (delimiter, position, rows[position])))
    return max(layouts, key=lambda layout: layout[0])[1]


class _RowParser:
    """Parses one record at a time, so that lines which an unclosed quote swallowed can be read again."""

    def __init__(self, name: str, lines: Iterator[tuple[int, str]], delimiter: str, width: int) -> None:
        self._name, self._lines, self._delimiter, self._width = name, lines, delimiter, width
        self._again: collections.deque[tuple[int, str]] = collections.deque()
        self._padding = re.compile(rf'(?<=")[ ]+(?={re.escape(delimiter)}|$)')

    def rows(self, quoting: bool = True) -> Iterator[tuple[int, list[str] | Broken]]:
        while entry := self._next():
            number, line = entry
            if quoting and '"' in line:
                yield number, self._parse_quoted(number, line)
            elif line.startswith(("#", "```")) and self._width > 1 and self._delimiter not in line:
                continue
            else:
                yield number, line.split(self._delimiter)

    def _next(self) -> tuple[int, str] | None:
        return self._again.popleft() if self._again else next(self._lines, None)

    def _parse_quoted(self, number: int, line: str) -> list[str] | Broken:
        taken: list[tuple[int, str]] = []
        left_open = False

        def feed() -> Iterator[str]:
            nonlocal left_open
            yield line + "\n"
            left_open, size = True, len(line)
            while entry := self._next():
                taken.append(entry)
                if len(taken) == 1 and self._is_next_row(line, entry[1]):
                    return
                size += len(entry[1]) + 1
                if size > MAX_RECORD_CHARACTERS:
                    raise too_long(self._name, number)
                yield entry[1] + "\n"

        cells = self._parse(feed())
        if cells is not None and (not taken or not any(cells[self._width :])):
            return cells
        self._again.extendleft(reversed(taken))
        if not left_open:
            for attempt in (
                self._parse([self._padding.sub("", line)]),
                self._parse([line], escapechar="\\") if '\\"' in line else None,
            ):
                if attempt is not None and len(attempt) == self._width:
                    return attempt
        cells = line.split(self._delimiter)
        if len(cells) == self._width and (self._delimiter == "\t" or not left_open):
            return cells
        return Broken("a quote is not closed, or is not doubled inside a quoted cell")

    def _parse(self, lines: Iterable[str], escapechar: str | None = None) -> list[str] | None:
        reader = csv.reader(lines, delimiter=self._delimiter, strict=True, skipinitialspace=True, escapechar=escapechar)
        try:
            return next(reader)
        except csv.Error:
            return None

    def _is_next_row(self, line: str, following: str) -> bool:
        """Whether `following` is a row of its own, and not more of a cell that `line` opened."""
        cells = following.split(self._delimiter)
        if self._width == 1 or len(cells) != self._width or line.count(self._delimiter) < self._width - 1:
            return False
        return self._delimiter == "\t" or ('"' not in following and any(map(_NUMBER.fullmatch, cells)))
