"""The bodies of requests and answers, which are also the OpenAPI schemas."""

from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from exrec_jax import __version__
from exrec_jax.data.batching.requests import (
    MAX_KEYWORD_LENGTH,
    MAX_KEYWORDS,
    MAX_LISTED_IDS,
    ListRequest,
    make_list_request,
)
from exrec_jax.recommender.answers import Recommendation
from exrec_jax.system.errors import InputError

MAX_RECOMMENDATIONS = 100
_VISITOR = "\0"  # No user has this ID.

_ID = "an ID as it stands in the reviews, as a string or a whole number"
_Words = Annotated[
    list[Annotated[str, Field(max_length=MAX_KEYWORD_LENGTH)]], Field(max_length=MAX_KEYWORDS, fail_fast=True)
]
_KEYWORDS = f"a list of at most {MAX_KEYWORDS} words, each of at most {MAX_KEYWORD_LENGTH} characters"
_Ids = Annotated[list[str | int], Field(max_length=MAX_LISTED_IDS, fail_fast=True)]
_IDS = f"a list of at most {MAX_LISTED_IDS:,} item IDs"


class Body(BaseModel):
    """Each field's description completes the sentence "The field must be ...", which is the reason for a refusal."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
    max_bytes: ClassVar[int] = 64 * 1024


class ExplainBody(Body):
    """A pair to explain. `rating` asks for a sentence that fits it, and `keywords` for one about them."""

    user: str | int = Field(description=_ID)
    item: str | int = Field(description=_ID)
    rating: float | None = Field(None, description="a number on the reviews' scale")
    keywords: _Words | str | None = Field(None, description=_KEYWORDS)


class RecommendBody(Body):
    """Asks for a user's `k` best items.

    Only `candidates` are ranked, if given, and never `exclude` or, without `include_reviewed`, what the user has
    reviewed. `liked` stands in for a visitor's history, and `user` may then be left out. `keywords` keeps the items
    that reviewers praise for them.
    """

    max_bytes: ClassVar[int] = 4 * 1024 * 1024

    user: str | int | None = Field(None, description=_ID)
    k: int = Field(5, ge=1, le=MAX_RECOMMENDATIONS, description=f"a whole number from 1 to {MAX_RECOMMENDATIONS}")
    candidates: _Ids | None = Field(None, description=_IDS)
    exclude: _Ids | None = Field(None, description=_IDS)
    liked: _Ids | None = Field(None, description=_IDS)
    include_reviewed: bool = Field(False, description="true or false")
    keywords: _Words | str | None = Field(None, description=_KEYWORDS)
    order: Literal["relevance", "rating"] = Field("relevance", description="'relevance' or 'rating'")

    def as_request(self) -> ListRequest:
        if self.user is None and self.liked is None:
            raise InputError(f"The field 'user' is missing; it must be {_ID}. For a visitor, give 'liked' instead.")
        return make_list_request(**dict(self) | {"user": _VISITOR if self.user is None else self.user})


class LookUpBody(Body):
    """What the page searches for. It travels in a body because proxies log addresses."""

    text: str = Field("", description="a string")


class Recommendations(BaseModel):
    """The best first. `notes` holds what was ignored or adjusted for the whole list, even for an empty one."""

    recommendations: list[Recommendation]
    notes: list[str]


class Info(BaseModel):
    """The run being served, with the `id` in its manifest. `synthetic` says that its reviews are made up."""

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


class Refusal(BaseModel):
    """Why a request was not answered, and what to do about it."""

    detail: str
