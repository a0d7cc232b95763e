"""The bodies of requests and answers, which are also the OpenAPI schemas."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from exrec_jax import __version__
from exrec_jax.batching.requests import MAX_KEYWORD_LENGTH, MAX_KEYWORDS
from exrec_jax.explaining.answers import Recommendation

MAX_RECOMMENDATIONS = 100

Id = Annotated[str | int, Field(description="an ID as it stands in the reviews, as a string or a whole number")]
Keywords = Annotated[list[Annotated[str, Field(max_length=MAX_KEYWORD_LENGTH)]], Field(max_length=MAX_KEYWORDS)]


class Body(BaseModel):
    """Each field's description completes the sentence "The field must be ...", which is the reason for a refusal."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class ExplainBody(Body):
    """A pair to explain. `rating` asks for a sentence that fits it, and `keywords` for one that names them."""

    user: Id
    item: Id
    rating: float | None = Field(None, description="a number on the reviews' scale")
    keywords: Keywords | str | None = Field(
        None, description=f"a list of at most {MAX_KEYWORDS} words, each of at most {MAX_KEYWORD_LENGTH} characters"
    )


class RecommendBody(Body):
    """Asks for a user's `k` best unseen items."""

    user: Id
    k: int = Field(5, ge=1, le=MAX_RECOMMENDATIONS, description=f"a whole number from 1 to {MAX_RECOMMENDATIONS}")


class Recommendations(BaseModel):
    """The best first."""

    recommendations: list[Recommendation]


class Info(BaseModel):
    """The run being served. `synthetic` says that it was trained on made-up reviews."""

    version: str = __version__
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
