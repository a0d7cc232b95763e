"""Reads a table of requests."""

import os
from typing import Any

from exrec_jax.data.records import parse_rating, read_records
from exrec_jax.errors import InputError
from exrec_jax.inference.requests import Request, make_request

_NAMES = {
    "user": ("user", "user_id", "userid", "user id", "reviewerid", "customer_id"),
    "item": ("item", "item_id", "itemid", "item id", "asin", "product_id", "business_id"),
    "rating": ("rating",),
    "keywords": ("keywords", "keyword"),
}


def _request(record: dict[str, Any]) -> Request:
    found = {field: next((record[name] for name in names if name in record), None) for field, names in _NAMES.items()}
    found = {field: value.strip() or None if isinstance(value, str) else value for field, value in found.items()}
    for field in ("user", "item"):
        if found[field] is None:
            raise InputError(f"it has no {field}. Requests need the columns user and item; it has {', '.join(record)}.")
    rating = None if found["rating"] is None else parse_rating(found["rating"])
    if rating is None and found["rating"] is not None:
        raise InputError(f"the rating {found['rating']!r} is not a number. Correct it or leave it empty.")
    return make_request(found["user"], found["item"], rating, found["keywords"])


def read_requests(path: str | os.PathLike[str]) -> list[Request]:
    """Reads every row before any is answered, so that a mistake near the end leaves no half output."""
    requests = []
    for line, record in read_records(path, expect=[name for names in _NAMES.values() for name in names]):
        try:
            requests.append(_request(record))
        except InputError as error:
            raise InputError(f"{os.fspath(path)}, line {line}: {error}") from error
    return requests
