"""What a run answers. The fields are the same for every model, in Python, in JSON and over HTTP."""

import dataclasses
from collections.abc import Iterable
from typing import Literal


@dataclasses.dataclass(frozen=True)
class Source:
    """The review that a sentence stands in. `date` is a day in UTC, as 2024-06-01."""

    review: str | None
    date: str | None
    rating: float | None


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
    sources: list[Source] = dataclasses.field(default_factory=list)
    caveat_backers: int = 0
    user_evidence: str | None = None
    checked: bool = True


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


@dataclasses.dataclass(frozen=True)
class Quote(Source):
    text: str


@dataclasses.dataclass(frozen=True)
class Topic:
    """The counts are of reviewers, in every language. `danger` says that two or more report the same one."""

    topic: str
    praised_by: int
    faulted_by: int
    danger: bool
    praise: list[Quote]
    complaints: list[Quote]


@dataclasses.dataclass(frozen=True)
class Highlights:
    """An item's number of reviews, their mean rating, and its topics: dangers first, then the most judged."""

    item: str
    title: str | None
    reviews: int
    rating: float | None
    topics: list[Topic]
    notes: list[str]


@dataclasses.dataclass(frozen=True)
class Mention(Source):
    """One reviewer's opinion. `topic` is None for the item as a whole, and `text` where it may not be shown."""

    topic: str | None
    stance: Literal["praise", "complaint"]
    text: str | None


class Mentions(list[Mention]):
    """A page of mentions. `total` is the number on all pages."""

    def __init__(self, page: Iterable[Mention], total: int) -> None:
        super().__init__(page)
        self.total = total
