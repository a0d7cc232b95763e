"""Reads a table of requests."""

import logging
import os
import re
from collections.abc import Collection, Mapping
from typing import Any

from exrec_jax.batching.requests import Request, make_request
from exrec_jax.errors import InputError
from exrec_jax.readers.column_names import candidates
from exrec_jax.readers.columns import find_chosen, likely_names, no_column, parse_columns
from exrec_jax.readers.records import read_records
from exrec_jax.readers.rows import bare, is_blank
from exrec_jax.readers.values import as_label, parse_rating

_log = logging.getLogger(__name__)

_ROLES = ("user", "item", "rating", "keywords")
_KEYWORDS = {"keywords", "keyword"}


def read_requests(path: str | os.PathLike[str], columns: str | None = None) -> list[Request]:
    """Reads every row before any is answered, so that a mistake near the end leaves no half output."""
    name, chosen = os.fspath(path), parse_columns(columns, _ROLES)
    rows = list(read_records(path, expect=likely_names(chosen, _ROLES[:3]) | _KEYWORDS))
    if not rows:
        raise InputError(f"{name} holds no requests. It needs a header, such as user,item, and rows below.")
    roles = _assign_roles(name, [record for _, record in rows], chosen)
    if "rating" in roles and "rating" not in chosen and roles["rating"] != "rating":
        _log.warning(
            "%s: the column %r is taken as the rating to explain. If it is something else, such as another ranker's "
            "score, switch it off with `--columns rating=`.",
            *(name, roles["rating"]),
        )
    requests = []
    for line, record in rows:
        try:
            requests.append(_request({role: record.get(column) for role, column in roles.items()}))
        except InputError as error:
            raise InputError(f"{name}, line {line}: {error}") from error
    return requests


def _assign_roles(table: str, records: Collection[dict[str, Any]], chosen: Mapping[str, str]) -> dict[str, str]:
    """Each role takes the likeliest column that holds something."""
    names = dict.fromkeys(name for record in records for name in record)
    roles = find_chosen(table, names, chosen)
    for role in (role for role in _ROLES if role not in chosen):
        free = [name for name in names if name not in roles.values()]
        if role == "keywords":
            found = [name for name in free if bare(name) in _KEYWORDS]
        else:
            found = [name for group in candidates(role, free) for name in group]
            found = [name for name in found if any(as_label(record.get(name)) for record in records)] or found
        if found:
            roles[role] = found[0]
    if missing := [role for role in ("user", "item") if role not in roles]:
        raise no_column(table, names, missing)
    return roles


def _request(cells: Mapping[str, Any]) -> Request:
    for role in ("user", "item"):
        if not as_label(cells[role]):
            raise InputError(f"its {role} is not an ID: {cells[role]!r}. Fill it in, or remove the line.")
    rating = parse_rating(cells.get("rating"))
    if rating is None and not is_blank(cells.get("rating")):
        raise InputError(f"the rating {cells['rating']!r} is not a number. Correct it or leave it empty.")
    return make_request(as_label(cells["user"]), as_label(cells["item"]), rating, _keywords(cells.get("keywords")))


def _keywords(cell: Any) -> Any:
    if isinstance(cell, list | dict):
        return cell
    parts = re.split(r"[,;|]", as_label(cell))
    return parts if len(parts) > 1 else parts[0].split()
