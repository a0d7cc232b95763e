"""The numbers that tuning chooses. The defaults give plain EASE, times each item's share of likes."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Amounts:
    """Stored as `dataclasses.asdict(amounts)`, and read back as `Amounts(**stored)`."""

    penalty: float = 100.0  # EASE's L2 penalty.
    text: float = 0.0  # Two items described in the same words count as sharing this many users.
    sessions: float = 0.0  # The share of a user's weight that goes only to items reviewed within days of each other.
    recency: float = 0.0  # The rate a year at which a user's earlier items lose weight.
    disliked: float = 1.0  # The weight of an item that the user rated and did not like.
    share: float = 1.0  # The power of an item's share of likes in its score.
    popularity: float = 0.0  # The power of its number of reviews.
    trend: float = 0.0  # The power of the share of its reviews that are recent.
    prior: float = 1e-4  # The weight of the item prior; by default only enough to break ties.
    plain_penalty: float = 100.0  # The best penalty with all else at its default, for the floor.

    def plain(self) -> "Amounts":
        return Amounts(penalty=self.plain_penalty, plain_penalty=self.plain_penalty)
