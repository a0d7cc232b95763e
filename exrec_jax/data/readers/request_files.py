"""Reads what a run is asked: a table of requests, or a list of users."""

import itertools
import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from exrec_jax.data.batching.requests import Request, make_request
from exrec_jax.data.readers.columns import USUAL, candidates, find_chosen, likely_names, no_column, parse_columns
from exrec_jax.data.readers.errors import EmptySource
from exrec_jax.data.readers.records import read_records
from exrec_jax.data.readers.rows import HEADER_SEARCH_ROWS, bare, column_key, is_blank, is_numbered
from exrec_jax.data.readers.values import as_label, parse_rating
from exrec_jax.system.errors import InputError

log = logging.getLogger(__name__)

_ROLES = ("user", "item", "rating", "keywords")
# Not the looser names of a review's rating: `recommended` beside a pair is no rating to explain.
_PLAIN = {"rating": " ".join(USUAL["rating"][:2]).split(), "keywords": ["keywords", "keyword"]}
# What else heads such a list.
_LOOSE_NAMES = ("id", "ids", "users", "userids", "customers", "customerids")


def read_requests(path: str | os.PathLike[str], columns: str | None = None) -> list[Request]:
    """Reads every row before any is answered, so that a mistake near the end leaves no half output."""
    name, chosen = os.fspath(path), parse_columns(columns, _ROLES)
    rows = list(read_records(path, expect=likely_names(chosen, _ROLES[:3]) | set(_PLAIN["keywords"])))
    if not rows:
        raise InputError(f"{name} holds no requests. It needs a header, such as user,item, and rows below.")
    roles = _find_columns(name, [record for _, record in rows], chosen)
    if "rating" not in chosen and roles["rating"][:1] not in ([], ["rating"]):
        log.warning(
            "%s: the column %r is taken as the rating to explain. If it is something else, such as another ranker's "
            "score, switch it off with `--columns rating=`.",
            *(name, roles["rating"][0]),
        )
    requests = []
    for line, record in rows:
        cells = {role: next((record[key] for key in keys if key in record), None) for role, keys in roles.items()}
        try:
            requests.append(_request(cells))
        except InputError as error:
            raise InputError(f"{name}, line {line}: {error}") from error
    return requests


def _find_columns(table: str, records: Collection[dict[str, Any]], chosen: Mapping[str, str]) -> dict[str, list[str]]:
    """Each role's columns, the likeliest first. Lines of JSON need not all use the same one."""
    names = dict.fromkeys(name for record in records for name in record)
    given = find_chosen(table, names, chosen)
    free = [name for name in names if name not in given.values()]
    found = {role: [name for usual in _PLAIN[role] for name in free if bare(name) == usual] for role in _PLAIN}
    for role in ("user", "item"):
        likely = [name for group in candidates(role, free) for name in group]
        found[role] = [name for name in likely if any(as_label(record.get(name)) for record in records)] or likely
    found |= {role: [given[role]] if role in given else [] for role in chosen}
    if missing := [role for role in ("user", "item") if not found[role]]:
        raise no_column(table, names, missing)
    return found


def _request(cells: Mapping[str, Any]) -> Request:
    for role in ("user", "item"):
        if not as_label(cells[role]):
            raise InputError(f"its {role} is not an ID: {cells[role]!r}. Fill it in, or remove the line.")
    rating = parse_rating(cells["rating"])
    if rating is None and not is_blank(cells["rating"]):
        raise InputError(f"the rating {cells['rating']!r} is not a number. Correct it or leave it empty.")
    return make_request(as_label(cells["user"]), as_label(cells["item"]), rating, _keywords(cells["keywords"]))


def _keywords(cell: Any) -> Any:
    if isinstance(cell, list | dict):
        return cell
    parts = re.split(r"[,;|]", as_label(cell))
    return parts if len(parts) > 1 else parts[0].split()


def read_users(path: str, known: Collection[str], columns: str | None = None, *, guests: bool = False) -> list[str]:
    """Returns each ID once, in order. The `known` IDs tell a first line that is a user from one that is a header.

    With `guests`, a row without an ID gives its e-mail address.
    """
    chosen = parse_columns(columns, ["user"])
    # Asking for a column by its number keeps the reader from taking any row for the header.
    rows: Iterator[dict[str, Any]] = (record for _, record in read_records(path, ["1"]))
    head = list(itertools.islice(rows, HEADER_SEARCH_ROWS))
    if head and is_numbered(head[0]) and (at := _header_at(head, known, chosen)) is not None:
        names = {key: column_key(as_label(cell)) for key, cell in head[at].items()}
        numbered = chosen.get("user", "").isdigit()
        rows = (
            row if numbered else {names.get(key, key): cell for key, cell in row.items()}
            for row in itertools.chain(head[at + 1 :], rows)
        )
        head = list(itertools.islice(rows, HEADER_SEARCH_ROWS))
    elif len(head) == 1 and is_numbered(head[0]) and not chosen:
        head = [{"#1": cell} for cell in head[0].values()]
    if not head:
        raise EmptySource(f"{path} holds no users. Give one ID a line, or a table with a column named user.")
    column = _user_column(path, head, chosen)
    address = next((name for name in head[0] if guests and "mail" in name), column)
    users = [as_label(row.get(column)) or as_label(row.get(address)) for row in itertools.chain(head, rows)]
    if blank := users.count(""):
        log.warning("Warning: %s: %s of %s rows have no user, and are passed over.", path, blank, len(users))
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
