"""The IDs of reviews whose source gives them none."""

import hashlib
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

_DERIVED = "^r-[0-9a-f]{16}$"


def has_own_id(reviews: pa.Table) -> pa.ChunkedArray:
    return pc.and_(
        pc.not_equal(reviews["review"], ""), pc.invert(pc.match_substring_regex(reviews["review"], _DERIVED))
    )


class ReviewIds:
    """Derives an ID from who wrote what, of what and when, and never the same one twice.

    Customers see the ID. With the whole text in the hash, a guess at the user is not enough to recompute it.
    """

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._repeats: Counter[str] = Counter()

    def fill(self, reviews: pa.Table) -> pa.Table:
        """Gives an ID to each row whose `review` is empty."""
        lacking = pc.equal(reviews["review"], "").combine_chunks()
        rows = reviews.select(["user", "item", "time", "text"]).filter(lacking).to_pydict().values()
        made = pa.array([self._derive("\0".join(map(str, row))) for row in zip(*rows, strict=True)], pa.string())
        ids = pc.replace_with_mask(reviews["review"].combine_chunks(), lacking, made)
        return reviews.set_column(reviews.column_names.index("review"), "review", ids)

    def _derive(self, said: str) -> str:
        # Anonymous rows may agree in everything, and are then numbered.
        first = derived = _hashed(said)
        while derived in self._taken:
            self._repeats[first] += 1
            derived = _hashed(f"{first} {self._repeats[first]}")
        self._taken.add(derived)
        return derived


def _hashed(said: str) -> str:
    return "r-" + hashlib.blake2b(said.encode(), digest_size=8).hexdigest()
