"""Reviews and events as one table of numbered users and items."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.components.component import TrainingData
from exrec_jax.data.corpus.events import NO_EVENTS, ORDER, labels, numbers_in
from exrec_jax.data.corpus.format import CATALOGUE_SCHEMA, SPLITS

ANONYMOUS = NO_REVIEW = -1
DAY = 86_400
# On a scale of 1 to 5, four stars.
_LIKED_FROM = 0.75


@dataclasses.dataclass(frozen=True)
class Interactions:
    """`users` and `items` are sorted IDs. The arrays have an entry for each row, in the order of time."""

    users: pa.Array
    items: pa.Array
    text: pa.ChunkedArray
    catalogue: pa.Table
    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray
    liked: np.ndarray  # Rated high, or an event.
    seen: np.ndarray  # A review or an order, after which the item is not offered again.
    time: np.ndarray
    split: np.ndarray  # A place in `SPLITS`.
    review: np.ndarray  # Where the row's text is, so that taking rows copies none.

    @classmethod
    def of(
        cls,
        reviews: pa.Table,
        scale: tuple[float, float],
        events: pa.Table = NO_EVENTS,
        catalogue: pa.Table | None = None,
    ) -> "Interactions":
        catalogue = CATALOGUE_SCHEMA.empty_table() if catalogue is None else catalogue
        users = _sorted_ids(reviews["user"], events["user"])
        items = _sorted_ids(reviews["item"], events["item"], catalogue["item"])

        def numbers(column: str, names: pa.Array) -> np.ndarray:
            return np.concatenate([numbers_in(table[column], names) for table in (reviews, events)], dtype=np.int32)

        def then_events(of_reviews: np.ndarray, value: float) -> np.ndarray:
            return np.pad(of_reviews, (0, len(events)), constant_values=value)

        rating, (low, high) = np.asarray(reviews["rating"].to_numpy(), float), scale
        # Where nobody rates, taking an item up is the only sign of liking it.
        liked = np.isnan(rating).all() | (rating >= low + _LIKED_FROM * (high - low))
        rows = cls(
            users,
            items,
            reviews["text"],
            catalogue,
            user=numbers("user", users),
            item=numbers("item", items),
            rating=then_events(rating, np.nan),
            liked=then_events(liked, True),
            seen=np.append(np.ones(len(reviews), bool), numbers_in(events["kind"], pa.array([ORDER])) == 0),
            time=np.concatenate([table["time"].to_numpy() for table in (reviews, events)], dtype=float),
            split=numbers("split", pa.array(SPLITS)).astype(np.int8),
            review=then_events(np.arange(len(reviews), dtype=np.int32), NO_REVIEW),
        )
        return rows.take(np.argsort(np.nan_to_num(rows.time, nan=-np.inf), kind="stable"))

    @classmethod
    def in_data(cls, data: TrainingData) -> "Interactions":
        return cls.of(data.reviews, data.rating_scale, data.events, data.catalogue)

    def __len__(self) -> int:
        return len(self.item)

    def take(self, rows: np.ndarray) -> "Interactions":
        """Users and items keep their numbers, even those left without a row."""
        columns: dict = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return dataclasses.replace(self, **columns)

    def in_split(self, split: str) -> np.ndarray:
        return self.split == SPLITS.index(split)

    def of_items(self, kept: np.ndarray) -> "Interactions":
        """Keeps the rows of some items, given in rising order, and numbers those anew."""
        rows = self.take(np.isin(self.item, kept))
        return dataclasses.replace(
            rows, items=self.items.take(kept), item=np.searchsorted(kept, rows.item).astype(np.int32)
        )

    def pairs(self) -> np.ndarray:
        """Returns a number for each row's user and item. An anonymous row has a negative one of its own."""
        signed = self.user.astype(np.int64) * len(self.items) + self.item
        return np.where(self.user == ANONYMOUS, -1 - np.arange(len(self)), signed)

    def distinct(self) -> "Interactions":
        """Keeps one row for a user and an item: the latest rating, or else review, or else order, or else event."""
        weight = self.seen.astype(np.int8) + (self.review != NO_REVIEW) + ~np.isnan(self.rating)
        preferred = np.argsort(weight, kind="stable")[::-1]
        return self.take(np.sort(preferred[np.unique(self.pairs()[preferred], return_index=True)[1]]))

    def order_by_user(self) -> np.ndarray:
        """Leaves out anonymous rows, and puts each user's together, still in the order of time."""
        signed = np.flatnonzero(self.user != ANONYMOUS)
        return signed[np.argsort(self.user[signed], kind="stable")]

    def by_user(self) -> "Interactions":
        return self.take(self.order_by_user())

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Of rows `by_user`, returns how many of the same user's come before each, and how many after."""
        lengths = np.bincount(self.user)
        after = np.cumsum(lengths)[self.user] - 1 - np.arange(len(self))
        return lengths[self.user] - 1 - after, after

    def count(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Returns each item's number of rows, or the sum of their `weights`."""
        return np.bincount(self.item, weights, len(self.items))


def _sorted_ids(*columns: pa.ChunkedArray) -> pa.Array:
    ids = pc.unique(pa.concat_arrays([labels(column).dictionary for column in columns]))
    return ids.filter(pc.not_equal(ids, "")).sort()
