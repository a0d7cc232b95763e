"""Reads a list of users: one ID a line, or a table with a column of them."""

import itertools
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from exrec_jax.data.readers.column_names import candidates
from exrec_jax.data.readers.columns import find_chosen, no_column, parse_columns
from exrec_jax.data.readers.records import read_records
from exrec_jax.data.readers.rows import HEADER_SEARCH_ROWS, bare, column_key, is_numbered
from exrec_jax.data.readers.values import as_label
from exrec_jax.system.errors import InputError

# What else heads such a list.
_LOOSE_NAMES = ("id", "ids", "users", "userids", "customers", "customerids")
_log = logging.getLogger(__name__)


def read_users(path: str, known: Collection[str], columns: str | None = None) -> list[str]:
    """Returns each ID once, in order. The `known` IDs tell a first line that is a user from one that is a header."""
    chosen = parse_columns(columns, ["user"])
    # Asking for a column by its number keeps the reader from taking any row for the header.
    rows: Iterator[dict[str, Any]] = (record for _, record in read_records(path, ["1"]))
    head = list(itertools.islice(rows, HEADER_SEARCH_ROWS))
    if head and is_numbered(head[0]) and (at := _header_at(head, known, chosen)) is not None:
        names = {key: column_key(as_label(cell)) for key, cell in head[at].items()}
        numbered = chosen.get("user", "").isdigit()
        rows = (
            row if numbered else {names[key]: cell for key, cell in row.items()}
            for row in itertools.chain(head[at + 1 :], rows)
        )
        head = list(itertools.islice(rows, HEADER_SEARCH_ROWS))
    elif len(head) == 1 and is_numbered(head[0]) and not chosen:
        head = [{"#1": cell} for cell in head[0].values()]
    if not head:
        raise InputError(f"{path} holds no users. Give one ID a line, or a table with a column named user.")
    column = _user_column(path, head, chosen)
    users = [as_label(row.get(column)) for row in itertools.chain(head, rows)]
    if blank := users.count(""):
        _log.warning("Warning: %s: %s of %s rows have no user, and are passed over.", path, blank, len(users))
    return list(dict.fromkeys(filter(None, users)))


def _header_at(head: list[dict[str, Any]], known: Collection[str], chosen: Mapping[str, str]) -> int | None:
    """The first row that names a column of users, unless a user comes before it."""
    for at, row in enumerate(head):
        cells = list(map(as_label, row.values()))
        if any(cell in known for cell in cells):
            return None
        names = list(map(column_key, cells))
        if _likely(names) or (not chosen.get("user", "0").isdigit() and bare(chosen["user"]) in map(bare, names)):
            return at
    return None


def _likely(names: Iterable[str]) -> list[str]:
    """An `id` beside a `name` or an `email` is the user's ID, and beside a `customer_id` it is the row's."""
    names = list(names)
    usual = [name for group in candidates("user", names) for name in group]
    return sorted([*usual, *(name for name in names if bare(name) in _LOOSE_NAMES)], key=lambda n: "id" not in bare(n))


def _user_column(path: str, head: list[dict[str, Any]], chosen: Mapping[str, str]) -> str:
    names = list(dict.fromkeys(name for row in head for name in row))
    filled = [name for name in names if any(as_label(row.get(name)) for row in head)]
    if found := [*find_chosen(path, names, chosen).values(), *_likely(filled), *filled * (len(filled) == 1)]:
        return found[0]
    raise no_column(path, names, ["user"])
