"""Reviews as numbered users and items, and each item as a TF-IDF vector of its reviews' words."""

import dataclasses
import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from exrec_jax.data.groups import places_in_groups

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
        # Where nobody rates, taking an item up is the only sign of liking it.
        liked = np.isnan(rating).all() | (rating >= low + _LIKED_FROM * (high - low))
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


# These bound time and memory, however much text there is.
_REVIEW_CHARACTERS = 2000
_ALL_CHARACTERS = 40_000_000
_ITEM_TERMS = 400
_ALL_TERMS = 4_000_000
# Chinese and Japanese are written without spaces, so there each character is a term.
_TERM = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]{2,}")


def review_terms(text: pa.ChunkedArray, position: np.ndarray, item: np.ndarray) -> sparse.csr_array:
    """Returns a 0/1 matrix of reviews by terms, for the texts at `position`, which are oldest first.

    Past the limit on characters, the items with most reviews have their oldest left empty.
    """
    lengths = np.minimum(pc.utf8_length(text).to_numpy()[position], _REVIEW_CHARACTERS)
    written = np.flatnonzero(lengths)[::-1]
    in_turn = written[np.argsort(places_in_groups(item[written]), kind="stable")]
    read = in_turn[np.cumsum(lengths[in_turn]) <= _ALL_CHARACTERS]
    texts = pc.utf8_slice_codeunits(text.take(position[read]), 0, _REVIEW_CHARACTERS).combine_chunks()
    # Arrow splits at spaces, so that Python's slower pattern need see each distinct piece only once.
    lists = pc.utf8_split_whitespace(texts)
    pieces = lists.flatten().dictionary_encode()
    found = [_TERM.findall(piece.lower()) for piece in pieces.dictionary.to_pylist()]
    terms = pa.array(itertools.chain.from_iterable(found), pa.string()).dictionary_encode()
    review_pieces = _ones(
        read.astype(np.int32)[pc.list_parent_indices(lists).to_numpy()],
        pieces.indices.to_numpy(),
        (len(item), len(found)),
    )
    piece_terms = _ones(
        np.repeat(np.arange(len(found), dtype=np.int32), [len(each) for each in found]),
        terms.indices.to_numpy(),
        (len(found), len(terms.dictionary)),
    )
    return (review_pieces @ piece_terms).sign()


def item_vectors(terms: sparse.csr_array, item: np.ndarray, items: int) -> sparse.csr_array:
    """Sums rows of `review_terms` by item, and returns unit vectors of each item's most telling terms."""
    counts = (_ones(item.astype(np.int32), np.arange(len(item), dtype=np.int32), (items, len(item))) @ terms).tocoo()
    holders = np.bincount(counts.col)[counts.col]
    described = len(np.unique(counts.row))
    # A term that one item alone has, or that all have, links nothing.
    links = (holders > 1) & (holders < described)
    row, column = counts.row[links], counts.col[links]
    weight = np.log1p(counts.data[links]) * np.log(described / holders[links])
    kept = places_in_groups(row, -weight) < min(_ITEM_TERMS, _ALL_TERMS / max(1, items))
    row, column, weight = row[kept], column[kept], weight[kept]
    unit = weight / np.sqrt(np.bincount(row, weight**2))[row]
    return sparse.csr_array((unit.astype(np.float32), (row, column)), shape=counts.shape)


def _ones(row: np.ndarray, column: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(row), np.float32), (row, column)), shape=shape)
