"""The bodies of requests and answers, which are also the OpenAPI schemas, and the reading of one within limits."""

import asyncio
import json
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json
from starlette.requests import ClientDisconnect

from exrec_jax import __version__
from exrec_jax.data.batching.requests import (
    MAX_CATEGORIES,
    MAX_KEYWORD_LENGTH,
    MAX_KEYWORDS,
    MAX_LISTED_IDS,
    VISITOR,
    ListRequest,
    make_list_request,
    make_similar_request,
)
from exrec_jax.recommender.answers import Mention, Recommendation
from exrec_jax.system.errors import InputError, did_you_mean

MAX_RECOMMENDATIONS = MAX_MENTIONS = 100

_ID = "an ID as it stands in the reviews, as a string or a whole number"
_Words = Annotated[
    list[Annotated[str, Field(max_length=MAX_KEYWORD_LENGTH)]], Field(max_length=MAX_KEYWORDS, fail_fast=True)
]
_KEYWORDS = f"a list of at most {MAX_KEYWORDS} words, each of at most {MAX_KEYWORD_LENGTH} characters"
_Ids = Annotated[list[str | int], Field(max_length=MAX_LISTED_IDS, fail_fast=True)]
_IDS = f"a list of at most {MAX_LISTED_IDS:,} item IDs"
_Categories = Annotated[list[str], Field(max_length=MAX_CATEGORIES, fail_fast=True)]
_Language = Annotated[str, Field(max_length=35)]
_LANGUAGE = "a two-letter code for the language of the quotes, such as 'de'"


class Body(BaseModel):
    """Each field's description completes the sentence "The field must be ...", which is the reason for a refusal."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
    max_bytes: ClassVar[int] = 64 * 1024


class ExplainBody(Body):
    """An item to explain, to `user` or to anyone.

    `rating` asks for a sentence that fits it, and `keywords` for one about them.
    """

    user: str | int | None = Field(None, description=_ID)
    item: str | int = Field(description=_ID)
    rating: float | None = Field(None, description="a number on the reviews' scale")
    keywords: _Words | str | None = Field(None, description=_KEYWORDS)
    language: _Language | None = Field(None, description=_LANGUAGE)


class ListBody(Body):
    """What every request for a list may say."""

    max_bytes: ClassVar[int] = 4 * 1024 * 1024

    k: int = Field(5, ge=1, le=MAX_RECOMMENDATIONS, description=f"a whole number from 1 to {MAX_RECOMMENDATIONS}")
    candidates: _Ids | None = Field(None, description=_IDS)
    exclude: _Ids | None = Field(None, description=_IDS)
    category: _Categories | str | None = Field(None, description=f"a name, or a list of at most {MAX_CATEGORIES}")
    language: _Language | None = Field(None, description=_LANGUAGE)


class SimilarBody(ListBody):
    """Asks for up to `k` items like `item`: only `candidates` and those of a `category`, and never `exclude`."""

    item: str | int = Field(description=_ID)

    def as_request(self) -> ListRequest:
        return make_similar_request(**dict(self))


class RecommendBody(ListBody):
    """Asks for a user's `k` best items.

    Only `candidates` and items of a `category` are ranked, if given, and never `exclude` or, without
    `include_reviewed`, what the user has reviewed or ordered. `liked` stands in for a visitor's history, and `user` may
    then be left out. `keywords` keeps the items that reviewers praise for them, and `min_backers` those whose reason so
    many share.
    """

    user: str | int | None = Field(None, description=_ID)
    liked: _Ids | None = Field(None, description=_IDS)
    include_reviewed: bool = Field(False, description="true or false")
    keywords: _Words | str | None = Field(None, description=_KEYWORDS)
    order: Literal["relevance", "rating"] = Field("relevance", description="'relevance' or 'rating'")
    min_backers: int = Field(0, ge=0, description="a whole number from 0 up")

    def as_request(self) -> ListRequest:
        if self.user is None and self.liked is None:
            raise InputError(f"The field 'user' is missing; it must be {_ID}. For a visitor, give 'liked' instead.")
        return make_list_request(**dict(self) | {"user": VISITOR if self.user is None else self.user})


class HighlightsBody(Body):
    """An item to sum up. The counts cover every language, whichever the quotes are in."""

    item: str | int = Field(description=_ID)
    language: _Language | None = Field(None, description=_LANGUAGE)


class MentionsBody(Body):
    """Asks for a page of the opinions on an item: all of them, or those on one `topic`, or of one `stance`."""

    item: str | int = Field(description=_ID)
    topic: str | None = Field(None, description="the name of a topic, as the item's highlights give it")
    stance: Literal["praise", "complaint"] | None = Field(None, description="'praise' or 'complaint'")
    offset: int = Field(0, ge=0, description="a whole number from 0 up, such as the last page's next_offset")
    limit: int = Field(20, ge=1, le=MAX_MENTIONS, description=f"a whole number from 1 to {MAX_MENTIONS}")


class LookUpBody(Body):
    """What the page searches for. It travels in a body because proxies log addresses."""

    text: str = Field("", description="a string")


class Recommendations(BaseModel):
    """The best first. `notes` holds what was ignored or adjusted for the whole list, even for an empty one."""

    recommendations: list[Recommendation]
    notes: list[str]


class MentionsPage(BaseModel):
    """The latest first. `total` counts those on all pages, and `next_offset` is null on the last."""

    mentions: list[Mention]
    total: int
    next_offset: int | None


class Info(BaseModel):
    """The run being served, with the `id` in its manifest.

    `synthetic` says that its reviews are made up, and `grounded` that it has highlights and mentions.
    """

    version: str = __version__
    id: str
    name: str
    model: str
    synthetic: bool
    users: int
    items: int
    rating_range: tuple[float, float]
    predicts_rating: bool
    follows_rating: bool
    follows_keywords: bool
    grounded: bool


class Refusal(BaseModel):
    """Why a request was not answered, and what to do about it."""

    detail: str


MAX_UPLOAD_SECONDS = 30.0

B = TypeVar("B", bound=Body)


async def read_body(request: Request, kind: type[B]) -> B:
    """Takes the body for JSON whatever its Content-Type. FastAPI's own reader would hold a body of any size."""
    content, names = await _read_bytes(request, kind.max_bytes), ", ".join(kind.model_fields)
    try:
        fields = from_json(content.decode(json.detect_encoding(content)))
    except ValueError as error:
        reason = f"The body is not JSON ({error}). Send an object in UTF-8 with the fields {names}."
        raise HTTPException(400, reason) from None
    if not isinstance(fields, dict):
        raise InputError(f"The body must be one JSON object with the fields {names}.")
    # Before pydantic, which would make an error for each of any number of them.
    for name in (name[:100] for name in fields if name not in kind.model_fields):
        raise InputError(f"There is no field {name!r}; the fields are {names}.{did_you_mean(name, kind.model_fields)}")
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        reasons = dict.fromkeys(_reason(problem, kind) for problem in error.errors(include_input=False))
        raise InputError(" ".join(reasons)) from None


async def _read_bytes(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"The body is over {limit:,} bytes. Send one request in each body.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(MAX_UPLOAD_SECONDS):
            async for chunk in request.stream():  # A chunked body states no length.
                body += chunk
                if len(body) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        reason = f"The body did not arrive within {MAX_UPLOAD_SECONDS:g} seconds. Send it again."
        raise HTTPException(408, reason, {"Connection": "close"}) from None
    return bytes(body)


def _reason(problem: Any, kind: type[Body]) -> str:
    name, verb = problem["loc"][0], "is missing; it must be" if problem["type"] == "missing" else "must be"
    return f"The field {name!r} {verb} {kind.model_fields[name].description}."
