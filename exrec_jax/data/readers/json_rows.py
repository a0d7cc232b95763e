"""JSON Lines, lines of Python literals, and JSON documents, all streamed.

The `json` module parses each record. ijson cannot take its place: it refuses the NaN that Python writes and raw tabs in
strings, turns the ID 1e5 into 1E+5, and names no line.
"""

import ast
import itertools
import json
import re
import warnings
from collections.abc import Collection, Iterator
from typing import Any

from exrec_jax.data.readers.errors import MAX_NESTING, MAX_RECORD_CHARACTERS, too_deep, too_long
from exrec_jax.data.readers.files import split_lines
from exrec_jax.data.readers.rows import Broken, Row, bare, with_column_keys
from exrec_jax.data.readers.values import parse_split
from exrec_jax.system.errors import InputError


class _AsTyped(float):
    """A number that prints as it was written, so that the ID 1e5 does not become 100000.0."""

    text: str

    def __new__(cls, text: str) -> "_AsTyped":
        number = super().__new__(cls, text)
        number.text = str(text)
        return number

    def __str__(self) -> str:
        return self.text


_DECODER = json.JSONDecoder(parse_float=_AsTyped, strict=False)
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_STRING_OR_BRACKET = re.compile(_STRING.pattern + r"""|'(?:[^'\\]++|\\.)*+'?|[\[\]{}()]""", re.DOTALL)
_WRAPPER_CHARACTERS = 100_000
_COMMENTS = ("#", "//", "```")
_COMMENT_LINES = r"(?:\s*+(?:#|//|```)[^\n]*+)*+\s*+"
_GAP = re.compile(r"(?:[\s,\x1e\x1a]++|(?:#|//)[^\n]*+\n|```\w*+)*+")
_OBJECT_LINE = re.compile(r"""^[ \t\x1e]*\{\s*u?["'].*\}[, \t]*$""", re.MULTILINE)
_LIST_OF_OBJECTS = re.compile(r'(\w{0,20})"\s*:\s*(?=\[\s*\{)')


def looks_like_json(head: str) -> bool:
    """Whether the text opens as JSON does, or goes on as JSON Lines after a broken first line."""
    if re.match(_COMMENT_LINES + r"""\x1e?(\{\s*(u?["'}]|$)|\[\s*[\[{\]])""", head):
        return True
    lines = head.split("\n", 6)[:6]
    return sum(bool(_OBJECT_LINE.match(line)) for line in lines) >= max(1, len(lines) - 2)


def read_json(name: str, head: str, blocks: Iterator[str], expect: Collection[str]) -> Iterator[Row]:
    """Reads the text that starts with `head` and goes on in `blocks`."""
    lines = [line for line in head.split("\n", 200)[:200] if line.strip() and not line.startswith(_COMMENTS)][:20]
    is_array = bool(lines) and lines[0].lstrip().startswith("[")
    opens_document = bool(lines) and re.search(r"[\[{]\s*$", lines[0]) is not None
    one_a_line = sum(bool(_OBJECT_LINE.match(line)) for line in lines) >= len(lines) / 2
    text = itertools.chain([head], blocks)
    if not is_array and not opens_document and one_a_line and (len(lines) > 1 or re.match(r"\s*\{\s*u?'", head)):
        return _read_lines(name, split_lines(name, text))
    return _Document(name, text, expect).rows()


def _check_nesting(name: str, line: int, text: str) -> None:
    if text.count("[") + text.count("{") + text.count("(") > MAX_NESTING:
        depth = 0
        for token in _STRING_OR_BRACKET.finditer(text):
            depth += (token[0] in "[{(") - (token[0] in "]})")
            if depth > MAX_NESTING:
                raise too_deep(name, line)


def _as_record(value: Any) -> dict[str, Any] | Broken:
    return with_column_keys(value) if isinstance(value, dict) else Broken("it is not an object with named fields")


def _read_lines(name: str, lines: Iterator[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        line = line.strip().removesuffix(",")
        if not line or line.startswith(_COMMENTS):
            continue
        _check_nesting(name, number, line)
        try:
            yield number, _as_record(_DECODER.decode(line))
        except ValueError as error:
            literal = _parse_literal(name, number, line)
            yield number, literal or Broken(f"it is not valid JSON ({getattr(error, 'msg', 'a number is too long')})")


def _parse_literal(name: str, number: int, line: str) -> dict[str, Any] | None:
    """Reads a Python dictionary. The line is parsed and never run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(line, mode="eval")
    except (SyntaxError, ValueError):
        return None
    except (RecursionError, MemoryError):
        raise too_deep(name, number) from None
    try:
        value = ast.literal_eval(tree)
    except (ValueError, TypeError, RecursionError):
        if any(isinstance(node, ast.Call) for node in ast.walk(tree)):
            raise InputError(
                f"{name}, line {number}: the line holds a Python call, and only plain values are read. "
                "Nothing in it was run. Remove the line, or save the file as JSON."
            ) from None
        return None
    return with_column_keys(value) if isinstance(value, dict) else None


class _Document:
    """Walks arrays and runs of objects, holding no more than about one record's limit of text."""

    def __init__(self, name: str, blocks: Iterator[str], expect: Collection[str]) -> None:
        self._name, self._blocks, self._expected = name, blocks, {bare(name) for name in expect}
        self._text, self._at, self._line = "", 0, 1

    def rows(self) -> Iterator[Row]:
        while opening := self._peek():
            if opening == "[":
                yield from self._array()
                continue
            line = self._line
            try:
                value = self._value()
            except InputError:
                # An object too large to be a record may still wrap a list of them.
                inner = _LIST_OF_OBJECTS.search(self._text, self._at, self._at + _WRAPPER_CHARACTERS)
                if inner is None or len(self._text) - self._at <= MAX_RECORD_CHARACTERS:
                    raise
                if parse_split(inner[1]):
                    raise InputError(
                        f"{self._name} is too large to hold its splits in one JSON object. "
                        "Save them as train.json, validation.json and test.json."
                    ) from None
                before = self._text[self._at : inner.end()]
                self._advance(inner.end())
                yield from self._array()
                self._check_wrapper(before, line)
                return
            if (records := self._unwrap(value)) is None:
                yield line, _as_record(value)
            else:
                yield from enumerate(map(_as_record, records), 1)

    def _check_wrapper(self, before: str, line: int) -> None:
        """What was read as the list of records must have been all that was large in the document."""
        after = self._text[self._at :]
        self._advance(len(self._text))
        if len(after) > _WRAPPER_CHARACTERS or self._peek():
            raise too_long(self._name, line)
        self._text, self._at = f"{before}[]{after}", 0
        self._value()
        if self._peek():
            raise too_long(self._name, line)

    def _unwrap(self, value: Any) -> list[Any] | None:
        """Finds the records in `{"reviews": [...]}` and in pandas' layouts; None if `value` is itself a record."""
        if not isinstance(value, dict) or not value:
            return None
        fields = list(value.values())
        if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
            if all(isinstance(row, list) for row in value["data"]):
                return [dict(zip(map(str, value["columns"]), row, strict=False)) for row in value["data"]]
        elif len(fields) > 1 and all(isinstance(field, dict) and field.keys() == fields[0].keys() for field in fields):
            if all(key.isdigit() for key in fields[0]):
                return [{key: field[row] for key, field in value.items()} for row in fields[0]]
            return None if self._matches(value) else fields
        lists = [field for field in fields if isinstance(field, list) and field and isinstance(field[0], dict)]
        if len(splits := [key for key, field in value.items() if parse_split(key) and field in lists]) > 1:
            return [{**row, "split": key} if isinstance(row, dict) else row for key in splits for row in value[key]]
        if lists:
            best = max(lists, key=lambda records: (self._matches(records[0]), len(records)))
            own = self._matches(value)
            return best if self._matches(best[0]) > own or not (own or self._peek()) else None
        return self._unwrap(fields[0]) if len(fields) == 1 else None

    def _matches(self, record: dict[str, Any]) -> int:
        return len(self._expected.intersection(map(bare, record)))

    def _array(self) -> Iterator[Row]:
        self._advance(self._at + 1)
        while (opening := self._peek()) != "]":
            if not opening:
                raise InputError(f"{self._name} is truncated: its JSON array never closes. Export it again.")
            yield self._line, _as_record(self._value())
        self._advance(self._at + 1)

    def _peek(self) -> str:
        """Moves to the next value and returns its first character, or nothing at the end."""
        while True:
            while len(self._text) - self._at <= MAX_RECORD_CHARACTERS:
                if (block := next(self._blocks, None)) is None:
                    break
                self._text, self._at = self._text[self._at :] + block, 0
            gap = _GAP.match(self._text, self._at)
            start = self._at
            self._advance(gap.end() if gap else start)
            if self._at == start or len(self._text) - self._at > MAX_RECORD_CHARACTERS:
                return self._text[self._at : self._at + 1]

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _value(self) -> Any:
        try:
            value, end = _DECODER.raw_decode(self._text, self._at)
        except RecursionError:
            raise too_deep(self._name, self._line) from None
        except ValueError as error:
            position, cause = getattr(error, "pos", self._at), getattr(error, "msg", "a number is too long")
            # A string that never closes is reported where it opens.
            string = _STRING.match(self._text, position)
            ran_out = (string.end() if string else position) > len(self._text) - 20
            if ran_out and len(self._text) - self._at > MAX_RECORD_CHARACTERS:
                raise too_long(self._name, self._line) from None
            line = self._line + self._text.count("\n", self._at, position)
            if re.match(r"\{\s*u?'", self._text[self._at : self._at + 80]):
                cause = "Python literals are read only one to a line"
            raise InputError(
                f"{self._name}, line {line}: the JSON is broken or truncated ({cause}). Mend it, or export it again."
            ) from None
        if end - self._at > MAX_RECORD_CHARACTERS:
            raise too_long(self._name, self._line)
        _check_nesting(self._name, self._line, self._text[self._at : end])
        self._advance(end)
        return value
