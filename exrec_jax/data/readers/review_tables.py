"""Makes a table of reviews out of rows, by what its first rows show of its columns."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from exrec_jax.data.readers.column_names import candidates
from exrec_jax.data.readers.columns import REQUIRED, assign_roles
from exrec_jax.data.readers.errors import MAX_RECORD_CHARACTERS, EmptySource, MissingColumn, NotATable
from exrec_jax.data.readers.nete import is_quadruple
from exrec_jax.data.readers.rows import Broken, Row, RowSource, with_column_keys
from exrec_jax.data.readers.values import as_text, parse_split

log = logging.getLogger(__name__)

Records = Sequence[dict[str, Any]]

# A JSON record may leave out a field, and a column may be empty, so the columns are judged on this many rows.
_ROWS_FOR_COLUMNS = 1000
_EMPTY = ("", "null", "none", "nan", "n/a", "\\n", "-")


@dataclasses.dataclass(frozen=True)
class ReviewTable:
    """`split` is the split that the table's name gives it. `annotated` marks Sentires output.

    `columns` are all its columns, with a role or without.
    """

    name: str
    rows: Iterator[Row]
    roles: dict[str, str]
    split: str | None
    annotated: bool
    columns: Sequence[str]


def review_table(
    table: RowSource, chosen: Mapping[str, str], earlier: Mapping[str, str], *, timed: bool, needs_text: bool
) -> ReviewTable:
    """Without `needs_text`, a table that has no column of prose is read as ratings alone.

    `earlier` are the roles in an earlier export, which hold wherever this table has the same column.
    """
    head, rows = _peek(table.rows)
    if any(_lists_reviews(record) for _, record in head):
        head, rows = _peek(_one_review_a_row(rows))
    records = [record for _, record in head if not isinstance(record, Broken)]
    if not records:
        fault = next((f" Line {line}: {row.reason}." for line, row in head if isinstance(row, Broken)), "")
        raise (NotATable if head else EmptySource)(
            f"{table.name} has no rows.{fault} Give a header, then one review a row."
        )
    filled = _count_filled(records)
    chosen = {**{role: name for role, name in earlier.items() if name in filled}, **chosen}
    try:
        roles = assign_roles(table.name, filled, chosen, timed)
    except MissingColumn:
        if needs_text:
            raise
        chosen = {"text": "", **chosen}
        roles = assign_roles(table.name, filled, chosen, timed)
        if any(_is_prose(record.get(name)) for name in filled.keys() - roles.values() for record in records):
            raise
    for name in (roles.get(role, "") for role in ("user", "email") if role not in chosen):
        if "author" in name and _follows(records, name, roles["item"]):
            log.info("%s: %r is the same in all of an item's rows, so it is not the reviewer.", table.name, name)
            del filled[name]
            roles = assign_roles(table.name, filled, chosen, timed)
    for role in (role for role in REQUIRED if role not in chosen):
        if filled[best := candidates(role, filled)[0][0]] < filled[roles[role]] / 2:
            log.warning(
                "%s: %r is empty in %d of the first %d rows, so the %s is read from %r. --columns overrules this.",
                *(table.name, best, len(records) - filled[best], len(records), role, roles[role]),
            )
    sentences = (record.get("sentence") for record in records)
    annotated = any(isinstance(found, list) and any(map(is_quadruple, found)) for found in sentences)
    return ReviewTable(table.name, rows, roles, parse_split(table.split), annotated, list(filled))


def _peek(rows: Iterator[Row]) -> tuple[list[Row], Iterator[Row]]:
    """The first rows, fewer if they are very long, and all the rows."""
    head, size = [], 0
    for row in itertools.islice(rows, _ROWS_FOR_COLUMNS):
        head.append(row)
        if (size := size + len(str(row))) > 20 * MAX_RECORD_CHARACTERS:
            break
    return head, itertools.chain(head, rows)


def _one_review_a_row(rows: Iterator[Row]) -> Iterator[Row]:
    """Spreads out a record that holds a list of `reviews`, as scrapers write one for each product."""
    for line, record in rows:
        if isinstance(record, Broken) or not _lists_reviews(record):
            yield line, record
        else:
            for review in record.pop("reviews"):
                yield line, record | with_column_keys(review, "reviews.")


def _lists_reviews(record: dict[str, Any] | Broken) -> bool:
    reviews = None if isinstance(record, Broken) else record.get("reviews")
    return isinstance(reviews, list) and all(isinstance(review, dict) for review in reviews)


def _count_filled(records: Records) -> dict[str, int]:
    """How many records fill each column. An object is no column; its fields are."""
    objects = {name for record in records for name, cell in record.items() if isinstance(cell, dict)}
    filled: dict[str, int] = {}
    for record in records:
        for name, cell in record.items():
            filled[name] = filled.get(name, 0) + (as_text(cell).lower() not in _EMPTY)
    return {name: count for name, count in filled.items() if count or name not in objects}


def _follows(records: Records, column: str, item: str) -> bool:
    """Whether the item settles a column's value, as a book does its author, in at least ten rows that could differ."""
    pairs = {(as_text(record.get(item)), as_text(record.get(column))) for record in records}
    distinct = {str(record) for record in records}
    return len(pairs) == len(dict(pairs)) <= len(distinct) - 10 and len(pairs) <= len(distinct) / 2


def _is_prose(cell: object) -> bool:
    """Five words, or five letters of a script that has no spaces."""
    return isinstance(cell, str) and bool(
        re.search(r"(\w{2,}\W* ){4}[^\W\d]|[\u0e00-\u0e7f\u3040-\u9fff]{5}", cell[:200])
    )
