"""Reads a table of requests."""

import logging
import os
import re
from collections.abc import Collection, Mapping
from typing import Any

from exrec_jax.data.batching.requests import Request, make_request
from exrec_jax.data.readers.column_names import USUAL, candidates
from exrec_jax.data.readers.columns import find_chosen, likely_names, no_column, parse_columns
from exrec_jax.data.readers.records import read_records
from exrec_jax.data.readers.rows import bare, is_blank
from exrec_jax.data.readers.values import as_label, parse_rating
from exrec_jax.system.errors import InputError

_log = logging.getLogger(__name__)

_ROLES = ("user", "item", "rating", "keywords")
# Not the looser names of a review's rating: `recommended` beside a pair is no rating to explain.
_PLAIN = {"rating": " ".join(USUAL["rating"][:2]).split(), "keywords": ["keywords", "keyword"]}


def read_requests(path: str | os.PathLike[str], columns: str | None = None) -> list[Request]:
    """Reads every row before any is answered, so that a mistake near the end leaves no half output."""
    name, chosen = os.fspath(path), parse_columns(columns, _ROLES)
    rows = list(read_records(path, expect=likely_names(chosen, _ROLES[:3]) | set(_PLAIN["keywords"])))
    if not rows:
        raise InputError(f"{name} holds no requests. It needs a header, such as user,item, and rows below.")
    roles = _find_columns(name, [record for _, record in rows], chosen)
    if "rating" not in chosen and roles["rating"][:1] not in ([], ["rating"]):
        _log.warning(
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
