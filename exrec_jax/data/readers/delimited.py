"""Tables in plain text: CSV, TSV, the blocks of `key: value` lines in SNAP's dumps, and users' sequences of items.

The `csv` module parses the cells. It is fed a record at a time because whole-file readers let an unclosed quote swallow
the rows below it: of 90 rows with one such quote, pyarrow and pandas keep 4 or none, where this keeps 89.
"""

import collections
import csv
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from exrec_jax.data.readers.errors import MAX_RECORD_CHARACTERS, too_long
from exrec_jax.data.readers.rows import (
    BLOCK_ROWS,
    HEADER_SEARCH_ROWS,
    ROWS_FOR_COLUMNS,
    TOTALS,
    Block,
    Broken,
    Header,
    Row,
    bare,
    column_key,
    find_header,
    records_under,
)

_DELIMITERS = ("\t", ",", ";", "|")
# Such as MovieLens' `::` and Hive's Ctrl-A.
_RARE_DELIMITER = re.compile(r"::+|[\^~\x01\x1f]+")
# The `csv` module takes one character, which stands in for a longer delimiter.
_STAND_IN = "\x1f"
# Amazon's US files never quote, so a cell that begins and ends with a quote keeps both.
_AMAZON_US = {"customer_id", "star_rating", "review_body", "marketplace"}
# With lines cut to this, even an unclosed quote in the first lines stays within the `csv` module's limit.
_LAYOUT_CHARACTERS = 2 * MAX_RECORD_CHARACTERS // HEADER_SEARCH_ROWS
_NUMBER = re.compile(r"\d+([.,]\d+)?")
_FIELD = re.compile(r"\s*([^\W\d][\w/. -]{0,60}):(?:\s|$)")


def read_delimited(
    name: str, lines: Iterator[str], expect: Collection[str], *, in_blocks: bool = False
) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_CHARACTERS))
    numbered = itertools.dropwhile(lambda pair: not pair[1].strip(), enumerate(lines, 1))
    head = list(itertools.islice(numbered, HEADER_SEARCH_ROWS))
    rare = collections.Counter(found for _, line in head for found in _RARE_DELIMITER.findall(line))
    delimiters = [*_DELIMITERS, *(found for found, _ in rare.most_common(1))]
    if head and (declared := re.fullmatch(r'"?sep=(.)"?\W*', head[0][1], re.IGNORECASE)):
        delimiters, head = [declared[1]], head[1:]
    if not head:
        return
    delimiter, header = _find_layout([line for _, line in head], delimiters, expect)
    is_amazon = delimiter == "\t" and _AMAZON_US.issubset(map(column_key, header.names))
    quoting = not is_amazon or '"' in head[header.start - 1][1]
    parser = _RowParser(name, itertools.chain(head[header.start :], numbered), delimiter, len(header.names))
    in_blocks &= quoting and len(delimiter.encode()) == 1
    rows = parser.blocks(str(header.names[0])) if in_blocks else parser.rows(quoting)
    yield from records_under(name, header, rows, expect)


def _records(lines: Iterable[str], delimiter: str, **dialect: Any) -> Iterator[list[str]]:
    if len(delimiter) == 1:
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **dialect)
    records = _records((line.replace(delimiter, _STAND_IN) for line in lines), _STAND_IN, **dialect)
    return ([cell.replace(_STAND_IN, delimiter) for cell in cells] for cells in records)


def _find_layout(lines: list[str], delimiters: Iterable[str], expect: Collection[str]) -> tuple[str, Header]:
    """A one-column file gets the tab."""
    layouts = []
    for delimiter in delimiters:
        # Line by line, so that a title's stray quote cannot hide the header.
        rows = [next(_records([line], delimiter), []) for line in lines]
        header = find_header(rows, expect)
        # Without a header, the width is that of whole records, which may span lines.
        if header.matches < 2:
            records = list(_records((line[:_LAYOUT_CHARACTERS] for line in lines), delimiter))
            if not (unnamed := find_header(records, expect)).start:
                rows, header = records, unnamed
        width, above = len(header.names), max(header.start - 1, 0)
        agreeing = sum(len(row) == width for row in rows) if width > 1 and above < 10 else 0
        # With no expected name to go by, commas in a one-column file's prose must not pass for a table.
        least = 0.6 * sum(map(bool, rows[above:]))
        if not header.matches and header.start != 1 and agreeing < (max(2, least) if above else least):
            agreeing = 0
        merit = header.matches, -above if header.matches else 0, agreeing * (width - 1)
        layouts.append((merit, (delimiter, header)))
    return max(layouts, key=lambda layout: layout[0])[1]


class _RowParser:
    """Parses one record at a time, so that lines which an unclosed quote swallowed can be read again."""

    def __init__(self, name: str, lines: Iterator[tuple[int, str]], delimiter: str, width: int) -> None:
        self._name, self._lines, self._delimiter, self._width = name, lines, delimiter, width
        self._again: collections.deque[tuple[int, str]] = collections.deque()
        self._rarely_quoted = delimiter not in (",", ";", "|")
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

    def blocks(self, first_name: str) -> Iterator[tuple[int, list[str] | Broken | Block]]:
        """Arrow parses each stretch in which every line is one plain row, and `rows` the others."""
        rows = self.rows()
        yield from itertools.islice(rows, 10 * ROWS_FOR_COLUMNS)
        while lines := [*self._again, *itertools.islice(self._lines, BLOCK_ROWS)]:
            self._again.clear()
            if block := self._as_block([line for _, line in lines], first_name):
                yield lines[0][0], block
            else:
                self._again.extend(lines)
                while self._again and (row := next(rows, None)):
                    yield row

    def _as_block(self, lines: list[str], first_name: str) -> Block | None:
        text, names = "\n".join(lines), list(map(str, range(self._width)))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text.encode()),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=2**30, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except (pa.ArrowInvalid, UnicodeError):
            return None
        starts = pc.utf8_lower(pc.utf8_trim_whitespace(table[0]))
        is_odd = pc.any(pc.is_in(starts, pa.array([first_name.strip().lower(), *TOTALS]))).as_py()
        if is_odd or len(table) != len(lines) or lines[-1].count('"') % 2 or f'{self._delimiter} "' in text:
            return None
        return Block(zip(names, table.columns, strict=True))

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
        if len(cells) == self._width and (self._rarely_quoted or not left_open):
            return cells
        return Broken("a quote is not closed, or is not doubled inside a quoted cell")

    def _parse(self, lines: Iterable[str], escapechar: str | None = None) -> list[str] | None:
        try:
            return next(_records(lines, self._delimiter, strict=True, escapechar=escapechar))
        except csv.Error:
            return None

    def _is_next_row(self, line: str, following: str) -> bool:
        """Whether `following` is a row of its own, and not more of a cell that `line` opened."""
        cells = following.split(self._delimiter)
        if self._width == 1 or len(cells) != self._width or line.count(self._delimiter) < self._width - 1:
            return False
        return self._rarely_quoted or ('"' not in following and any(map(_NUMBER.fullmatch, cells)))


def holds_sequences(head: str, expect: Collection[str]) -> bool:
    """Whether each line is a user and then items, with only spaces between. A user with several has one line."""
    lines = [line.split() for line in head.split("\n", 5000)[:5000] if line.strip()]
    if not lines or any(map(str.isdigit, expect)) or re.search(r'[,;|"]|:[:\s]', head):
        return False
    if not {bare(name) for name in expect}.isdisjoint(bare(cell) for line in lines[:3] for cell in line):
        return False
    # The last line may be cut short.
    whole = lines[:-1] or lines
    widths, is_named = set(map(len, whole)), not re.search(r"\d", "".join(lines[0])) and "".join(lines[-1]).isdigit()
    if is_named or max(widths) == 1 or (len(widths) == 1 and max(widths) > 2 and "\t" in head):
        return False
    return max(widths) == 2 or len({line[0] for line in whole}) == len(whole)


def read_sequences(lines: Iterator[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        user, *items = line.split() or [""]
        yield from ((number, {"user": user, "item": item}) for item in items)


def find_keys(head: str) -> set[str]:
    """The keys of the text's blocks, if it is made of them. A review's own line `Pros: light` is not one."""
    lines = list(filter(str.strip, head.split("\n", 500)[:500]))
    counts = collections.Counter(field[1] for field in map(_FIELD.match, lines) if field)
    most = max(counts.values(), default=0)
    if len(counts) < 2 or counts.total() < (len(lines) / 2 if most > 1 else len(lines)):
        return set()
    return {key for key, count in counts.items() if count > most / 2 or ("/" in key and " " not in key)}


def read_key_values(name: str, lines: Iterator[str], keys: Collection[str]) -> Iterator[Row]:
    """A record ends where a key repeats, or follows a blank line or a rule.

    A line without a key continues the value above.
    """
    record: dict[str, str] = {}
    start, size, column, after_blank = 0, 0, "", False
    for number, line in enumerate(lines, 1):
        blank = not line.strip(" \t-=*_")
        key, colon, value = line.lstrip().partition(":")
        # A key that few blocks have is known by following a value of one word, which cannot be a review's prose.
        if colon and (key in keys or (record and " " not in record[column] and _FIELD.match(line))):
            column = column_key(key)
            if record and (after_blank or column in record):
                yield start, record
                record = {}
            if not record:
                start, size = number, 0
            record[column] = value.strip()
        elif record and not blank:
            record[column] += "\n" + line
        after_blank, size = blank, size + len(line)
        if size > MAX_RECORD_CHARACTERS:
            raise too_long(name, start)
    if record:
        yield start, record
