"""Reviews as numbered users and items."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from exrec_jax.components.ranking.terms import review_terms

ANONYMOUS = -1
# On a scale of 1 to 5, four stars.
_LIKED_FROM = 0.75


@dataclasses.dataclass(frozen=True)
class Interactions:
    """`users` and `items` are sorted IDs. The other fields have an entry for each row, in the order of time."""

    users: list[str]
    items: list[str]
    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray
    liked: np.ndarray
    time: np.ndarray
    split: np.ndarray
    text: pa.ChunkedArray
    position: np.ndarray  # Where the row's text is, so that taking rows copies none.

    @classmethod
    def of(cls, reviews: pa.Table, scale: tuple[float, float]) -> "Interactions":
        users, user = _numbered(reviews["user"])
        items, item = _numbered(reviews["item"])
        if users[:1] == [""]:
            users, user = users[1:], user - 1
        splits, split = _numbered(reviews["split"])
        rating, time = (np.asarray(reviews[name].to_numpy(), float) for name in ("rating", "time"))
        low, high = scale
        liked = rating >= low + _LIKED_FROM * (high - low)
        rows = cls(
            users,
            items,
            user,
            item,
            rating,
            liked,
            time,
            np.array(splits, object)[split],
            reviews["text"],
            np.arange(len(user)),
        )
        return rows.take(np.argsort(np.nan_to_num(time, nan=-np.inf), kind="stable"))

    def __len__(self) -> int:
        return len(self.item)

    def take(self, rows: np.ndarray) -> "Interactions":
        """Users and items keep their numbers, even those left without a row."""
        columns: dict = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return dataclasses.replace(self, **columns)

    def of_items(self, kept: np.ndarray) -> "Interactions":
        """Keeps the rows of some items, given in rising order, and numbers those anew."""
        rows = self.take(np.isin(self.item, kept))
        return dataclasses.replace(rows, items=[self.items[i] for i in kept], item=np.searchsorted(kept, rows.item))

    def distinct(self) -> "Interactions":
        """Keeps one row for a user and an item: the latest that has a rating, or else the latest."""
        pair = np.where(self.user == ANONYMOUS, -1 - np.arange(len(self)), self.user * len(self.items) + self.item)
        preferred = np.argsort(~np.isnan(self.rating), kind="stable")[::-1]
        return self.take(np.sort(preferred[np.unique(pair[preferred], return_index=True)[1]]))

    def by_user(self) -> "Interactions":
        """Leaves out anonymous rows, and puts each user's together, still in the order of time."""
        signed = np.flatnonzero(self.user != ANONYMOUS)
        return self.take(signed[np.argsort(self.user[signed], kind="stable")])

    def count(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Returns each item's number of rows, or the sum of their `weights`."""
        return np.bincount(self.item, weights, len(self.items))

    def terms(self) -> sparse.csr_array:
        """Returns which words each row's text holds."""
        return review_terms(self.text, self.position, self.item)


def _numbered(column: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    values = pc.unique(column).sort()
    return values.to_pylist(), pc.index_in(column, values).to_numpy().astype(np.int64)
