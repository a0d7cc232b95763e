"""What is asked of a model."""

import dataclasses
import itertools
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from exrec_jax.system.errors import InputError, did_you_mean

MAX_KEYWORDS = 16
MAX_KEYWORD_LENGTH = 100
MAX_LISTED_IDS = 10_000
_ORDERS = ("relevance", "rating")
_FIELDS = ("user", "item", "rating", "keywords")


@dataclasses.dataclass(frozen=True)
class Request:
    user: str
    item: str
    rating: float | None = None
    keywords: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class ListRequest:
    """The arguments of `Explainer.recommend`, checked."""

    user: str
    k: int
    candidates: tuple[str, ...] | None
    exclude: tuple[str, ...]
    liked: tuple[str, ...]
    include_reviewed: bool
    keywords: tuple[str, ...]
    order: str


def _text(value: str, name: str) -> str:
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InputError(f"The {name} {value!r} is not valid Unicode. Pass it as UTF-8 text.") from None
    return value


def identifier(value: Any, name: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Integral) or value == "":
        raise InputError(f"The {name} must be an ID as it stands in the reviews, not {value!r}.")
    return _text(str(value), name)


def make_request(user: Any = None, item: Any = None, rating: Any = None, keywords: Any = None) -> Request:
    if rating is not None and (isinstance(rating, bool) or not isinstance(rating, numbers.Real) or math.isnan(rating)):
        raise InputError(f"The rating must be a number, not {rating!r}.")
    pair = identifier(user, "user"), identifier(item, "item")
    return Request(*pair, None if rating is None else float(rating), _keywords(keywords))


def make_list_request(
    user: Any, k: Any, candidates: Any, exclude: Any, liked: Any, include_reviewed: Any, keywords: Any, order: Any
) -> ListRequest:
    if isinstance(k, bool) or not isinstance(k, numbers.Integral) or k < 1:
        raise InputError(f"k must be a whole number from 1 up, not {k!r}.")
    if order not in _ORDERS:
        raise InputError(f"order must be {' or '.join(map(repr, _ORDERS))}, not {order!r}.")
    if not isinstance(include_reviewed, bool):
        raise InputError(f"include_reviewed must be true or false, not {include_reviewed!r}.")
    offered = None if candidates is None else _items(candidates, "candidates")
    lists = offered, _items(exclude, "exclude"), _items(liked, "liked")
    return ListRequest(identifier(user, "user"), int(k), *lists, include_reviewed, _keywords(keywords), order)


def _items(ids: Any, name: str) -> tuple[str, ...]:
    if ids is None:
        return ()
    if isinstance(ids, str | bytes | Mapping) or not isinstance(ids, Iterable):
        raise InputError(f"{name} must be a list of item IDs, such as ['i4'], not {ids!r}.")
    listed = list(itertools.islice(ids, MAX_LISTED_IDS + 1))
    if len(listed) > MAX_LISTED_IDS:
        raise InputError(f"{name} takes at most {MAX_LISTED_IDS:,} IDs. Give fewer.")
    return tuple(identifier(item, f"item in {name}").strip() for item in listed)


def _keywords(keywords: Any) -> tuple[str, ...]:
    if keywords is None or isinstance(keywords, str):
        keywords = (keywords or "").replace(",", " ").split()
    words = list(keywords) if isinstance(keywords, Iterable) and not isinstance(keywords, Mapping) else [keywords]
    if not all(isinstance(word, str) for word in words):
        raise InputError(f"The keywords must be a list of words, not {keywords!r}.")
    if len(words) > MAX_KEYWORDS or any(len(word) > MAX_KEYWORD_LENGTH for word in words):
        raise InputError(f"Give at most {MAX_KEYWORDS} keywords, each of at most {MAX_KEYWORD_LENGTH} characters.")
    return tuple(_text(word, "keyword").strip() for word in words if word.strip())


def as_request(request: Any) -> Request:
    """Reads a mapping with the keys user, item, rating and keywords, or a tuple of them in that order."""
    if isinstance(request, Request):
        return request
    if isinstance(request, Mapping):
        for key in request:
            if key not in _FIELDS:
                hint = did_you_mean(str(key), _FIELDS)
                raise InputError(f"A request has no field {key!r}; its fields are {', '.join(_FIELDS)}.{hint}")
        return make_request(**request)
    if isinstance(request, Sequence) and not isinstance(request, str) and 2 <= len(request) <= 4:
        return make_request(*request)
    raise InputError(f"A request is a dict with 'user' and 'item', or a (user, item) tuple, not {request!r}.")
