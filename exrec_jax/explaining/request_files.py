"""Reads a table of requests."""

import os
import re
from typing import Any

from exrec_jax.batching.requests import Request, make_request
from exrec_jax.errors import InputError
from exrec_jax.readers.columns import usual_names
from exrec_jax.readers.records import as_label, parse_rating, read_records
from exrec_jax.readers.rows import bare, is_blank

_NAMES = {role: usual_names(role) for role in ("user", "item", "rating")} | {"keywords": ["keywords", "keyword"]}


def _keywords(cell: Any) -> Any:
    if isinstance(cell, list | dict):
        return cell
    parts = re.split(r"[,;|]", as_label(cell))
    return parts if len(parts) > 1 else parts[0].split()


def _request(record: dict[str, Any]) -> Request:
    cells = {bare(name): value for name, value in record.items()}
    found = {field: next((cells[name] for name in names if name in cells), None) for field, names in _NAMES.items()}
    for field in ("user", "item"):
        if cells.keys().isdisjoint(_NAMES[field]):
            raise InputError(f"it has no {field}. Requests need the columns user and item; it has {', '.join(record)}.")
        if not as_label(found[field]):
            raise InputError(f"its {field} is not an ID: {found[field]!r}. Fill it in, or remove the line.")
    rating = parse_rating(found["rating"])
    if rating is None and not is_blank(found["rating"]):
        raise InputError(f"the rating {found['rating']!r} is not a number. Correct it or leave it empty.")
    return make_request(as_label(found["user"]), as_label(found["item"]), rating, _keywords(found["keywords"]))


def read_requests(path: str | os.PathLike[str]) -> list[Request]:
    """Reads every row before any is answered, so that a mistake near the end leaves no half output."""
    requests = []
    for line, record in read_records(path, expect=[name for names in _NAMES.values() for name in names]):
        try:
            requests.append(_request(record))
        except InputError as error:
            raise InputError(f"{os.fspath(path)}, line {line}: {error}") from error
    if not requests:
        raise InputError(f"{os.fspath(path)} holds no requests. It needs a header, such as user,item, and rows below.")
    return requests
