"""What is asked of a model."""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from exrec_jax.errors import InputError, did_you_mean

MAX_KEYWORDS = 16
MAX_KEYWORD_LENGTH = 100
_FIELDS = ("user", "item", "rating", "keywords")


@dataclasses.dataclass(frozen=True)
class Request:
    user: str
    item: str
    rating: float | None = None
    keywords: tuple[str, ...] = ()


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
    if keywords is None or isinstance(keywords, str):
        keywords = (keywords or "").replace(",", " ").split()
    words = list(keywords) if isinstance(keywords, Iterable) and not isinstance(keywords, Mapping) else [keywords]
    if not all(isinstance(word, str) for word in words):
        raise InputError(f"The keywords must be a list of words, not {keywords!r}.")
    if len(words) > MAX_KEYWORDS or any(len(word) > MAX_KEYWORD_LENGTH for word in words):
        raise InputError(f"Give at most {MAX_KEYWORDS} keywords, each of at most {MAX_KEYWORD_LENGTH} characters.")
    kept = tuple(_text(word, "keyword").strip() for word in words if word.strip())
    return Request(identifier(user, "user"), identifier(item, "item"), None if rating is None else float(rating), kept)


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
