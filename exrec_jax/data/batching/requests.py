"""What is asked of a model."""

import dataclasses
import itertools
import math
import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from exrec_jax.system.errors import InputError, did_you_mean

MAX_KEYWORDS = 16
MAX_KEYWORD_LENGTH = 100
MAX_LISTED_IDS = 10_000
MAX_CATEGORIES = 100
VISITOR = "\0"  # No user has this ID.
_ORDERS = ("relevance", "rating")
_FIELDS = ("user", "item", "rating", "keywords", "language")
_LANGUAGE = re.compile(r"([a-z]{2})(?:[-_][a-z0-9]{2,8})*")


@dataclasses.dataclass(frozen=True)
class Request:
    """`user` is empty where there is none, as on a product page."""

    user: str
    item: str
    rating: float | None = None
    keywords: tuple[str, ...] = ()
    language: str | None = None


@dataclasses.dataclass(frozen=True)
class ListRequest:
    """The arguments of `Explainer.recommend`, checked. With `like`, it asks for items similar to that one."""

    user: str
    k: int
    candidates: tuple[str, ...] | None
    exclude: tuple[str, ...]
    liked: tuple[str, ...]
    include_reviewed: bool
    keywords: tuple[str, ...]
    order: str
    language: str | None
    category: tuple[str, ...]
    min_backers: int
    like: str | None = None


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


def language_code(language: Any) -> str | None:
    if language is None:
        return None
    if not (isinstance(language, str) and (found := _LANGUAGE.fullmatch(language.strip().lower()))):
        raise InputError(f"The language must be a two-letter code, such as 'en' or 'de', not {language!r}.")
    return found[1]


def _is_whole(value: Any, least: int) -> bool:
    return not isinstance(value, bool) and isinstance(value, numbers.Integral) and int(value) >= least


def check_page(topic: Any, stance: Any, offset: Any, limit: Any) -> None:
    """Checks the arguments of `Explainer.mentions`."""
    if topic is not None and not (isinstance(topic, str) and _text(topic, "topic")):
        raise InputError(f"The topic must be one of the item's highlights, not {topic!r}.")
    if stance not in (None, "praise", "complaint"):
        raise InputError(f"stance must be 'praise' or 'complaint', not {stance!r}.")
    if not _is_whole(offset, 0):
        raise InputError(f"offset must be a whole number from 0 up, not {offset!r}.")
    if limit is not None and not _is_whole(limit, 1):
        raise InputError(f"limit must be a whole number from 1 up, not {limit!r}.")


def make_request(
    user: Any = None, item: Any = None, rating: Any = None, keywords: Any = None, language: Any = None
) -> Request:
    if rating is not None and (isinstance(rating, bool) or not isinstance(rating, numbers.Real) or math.isnan(rating)):
        raise InputError(f"The rating must be a number, not {rating!r}.")
    pair = "" if user is None else identifier(user, "user"), identifier(item, "item")
    return Request(*pair, None if rating is None else float(rating), _keywords(keywords), language_code(language))


def make_list_request(
    user: Any,
    k: Any,
    candidates: Any = None,
    exclude: Any = None,
    liked: Any = None,
    include_reviewed: Any = False,
    keywords: Any = None,
    order: Any = "relevance",
    language: Any = None,
    category: Any = None,
    min_backers: Any = 0,
) -> ListRequest:
    if not _is_whole(k, 1):
        raise InputError(f"k must be a whole number from 1 up, not {k!r}.")
    if order not in _ORDERS:
        raise InputError(f"order must be {' or '.join(map(repr, _ORDERS))}, not {order!r}.")
    if not isinstance(include_reviewed, bool):
        raise InputError(f"include_reviewed must be true or false, not {include_reviewed!r}.")
    if not _is_whole(min_backers, 0):
        raise InputError(f"min_backers must be a whole number from 0 up, not {min_backers!r}.")
    return ListRequest(
        user=identifier(user, "user"),
        k=int(k),
        candidates=None if candidates is None else _items(candidates, "candidates"),
        exclude=_items(exclude, "exclude"),
        liked=_items(liked, "liked"),
        include_reviewed=include_reviewed,
        keywords=_keywords(keywords),
        order=order,
        language=language_code(language),
        category=_categories(category),
        min_backers=int(min_backers),
    )


def make_similar_request(item: Any, k: Any, **filters: Any) -> ListRequest:
    return dataclasses.replace(make_list_request(VISITOR, k, **filters), like=identifier(item, "item"))


def _categories(category: Any) -> tuple[str, ...]:
    if category is None:
        return ()
    several = isinstance(category, Iterable) and not isinstance(category, str | bytes | Mapping)
    names = list(itertools.islice(category, MAX_CATEGORIES + 1)) if several else [category]
    if not 1 <= len(names) <= MAX_CATEGORIES or not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError(f"category must be a name, or a list of 1 to {MAX_CATEGORIES} names. Leave it out for all.")
    return tuple(_text(name, "category") for name in names)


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
    """Reads a mapping with the keys user, item, rating, keywords and language, or a tuple of them in that order."""
    if isinstance(request, Request):
        return request
    if isinstance(request, Mapping):
        for key in request:
            if key not in _FIELDS:
                hint = did_you_mean(str(key), _FIELDS)
                raise InputError(f"A request has no field {key!r}; its fields are {', '.join(_FIELDS)}.{hint}")
        return make_request(**request)
    if isinstance(request, Sequence) and not isinstance(request, str) and 2 <= len(request) <= len(_FIELDS):
        return make_request(*request)
    raise InputError(f"A request is a dict with 'user' and 'item', or a (user, item) tuple, not {request!r}.")
