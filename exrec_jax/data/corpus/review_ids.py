"""What a review is known by: its ID, derived where the source gives none, and its wording."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

_DERIVED = re.compile("^r-[0-9a-f]{16}$")
# Two people may well write the same short review, but hardly the same long one.
_WORDS_IN_A_COPY = 20
_ASCII_WORDS = re.sub(rb"\W", b" ", bytes(range(256))).lower()


def wording_of(text: str) -> tuple[int, bool]:
    """A hash that ignores case, spacing and punctuation, or 0 for no words; and whether the text is long."""
    if text.isascii():  # Nearly every review is, and this is much faster than the pattern.
        spelt, unspaced = text.encode().translate(_ASCII_WORDS).decode().split(), 0
    else:
        # Chinese, Japanese and Thai have no spaces, and take about two characters for a word.
        spelt, unspaced = re.findall(r"\w+", text.lower()), len(re.findall("[\u0e00-\u0e7f\u3040-\u9fff]", text))
    digest = hashlib.blake2b("".join(spelt).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True) if spelt else 0, len(spelt) + unspaced // 2 >= _WORDS_IN_A_COPY


def is_own_id(review: str) -> bool:
    return bool(review) and not _DERIVED.match(review)


def has_own_id(reviews: pa.Table) -> pa.ChunkedArray:
    return pc.and_(
        pc.not_equal(reviews["review"], ""), pc.invert(pc.match_substring_regex(reviews["review"], _DERIVED.pattern))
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
