"""What a run answers."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Explanation:
    """`rating` is the one that the text explains: the model's, or the request's if the model takes one.

    `evidence` holds training sentences about the item that support the text. `cold_start` says that the user or the
    item was never seen in training, and `quote` that the text is a reviewer's own sentence.
    """

    text: str
    rating: float | None
    evidence: list[str]
    cold_start: bool
    quote: bool


@dataclasses.dataclass(frozen=True)
class Recommendation(Explanation):
    item: str
