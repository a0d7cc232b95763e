"""What a run answers. The fields are the same for every model, in Python, in JSON and over HTTP."""

import dataclasses
from typing import Literal


@dataclasses.dataclass(frozen=True)
class Explanation:
    """Show `display`, unless `declined` says why there is nothing to show. docs/reference.md defines every field."""

    text: str
    rating: float | None
    evidence: list[str]
    cold_start: bool
    quote: bool
    display: str = ""
    declined: Literal["no_reviews", "no_support"] | None = None
    aspect: str | None = None
    backers: int = 0
    disputers: int = 0
    caveat: str | None = None
    predicted_rating: float | None = None
    title: str | None = None
    new_user: bool = False
    new_item: bool = False
    notes: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Liked:
    item: str
    title: str | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recommendation(Explanation):
    """`because` holds the liked items that raised `score` most. `popular` says that nothing personal did."""

    item: str
    score: float = 0.0
    because: list[Liked] = dataclasses.field(default_factory=list)
    popular: bool = False
