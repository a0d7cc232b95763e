"""Blocks of `key: value` lines, one block a record, as in SNAP's dumps of Amazon, BeerAdvocate and RateBeer."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from exrec_jax.data.readers.errors import MAX_RECORD_CHARACTERS, too_long
from exrec_jax.data.readers.rows import Row, column_key

_FIELD = re.compile(r"\s*([^\W\d][\w/. -]{0,60}):(?:\s|$)")


def find_keys(head: str) -> set[str]:
    """The keys of the text's blocks, if it is made of them. A review's own line `Pros: light` is not one."""
    lines = list(filter(str.strip, head.split("\n", 500)[:500]))
    counts = Counter(field[1] for field in map(_FIELD.match, lines) if field)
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
