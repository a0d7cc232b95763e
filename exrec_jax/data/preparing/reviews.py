"""Every kept row of the sources, in columns. The texts wait on disk until each row's split is known."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.format import SPLITS
from exrec_jax.data.corpus.reviews import BATCH_ROWS, REVIEW_SCHEMA, scratch_file, writing_scratch
from exrec_jax.data.preparing import drops as reasons
from exrec_jax.data.preparing.drops import DropCounts
from exrec_jax.data.readers.errors import NeedsPrepareOption
from exrec_jax.data.readers.sources import Conventions

_SCHEMA = pa.schema({"text": pa.string()})
_BATCH_CHARACTERS = 4_000_000
# A row's side is its split's place in `SPLITS`.
TRAIN, VALIDATION, TEST, UNSPLIT = 0, 1, 2, -1
CLAUSES = pa.schema({"text": pa.large_string(), "feature": pa.string(), "opinion": pa.string(), "polarity": pa.int8()})


class TextSpool:
    def __init__(self) -> None:
        self._file = scratch_file(self)
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        self._writer = pa.ipc.new_stream(self._file, _SCHEMA, options=options)
        self._waiting: list[str] = []
        self._characters = 0

    def add(self, text: str) -> None:
        self._waiting.append(text)
        self._characters += len(text)
        if len(self._waiting) == BATCH_ROWS or self._characters > _BATCH_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        with writing_scratch():
            self._writer.write_batch(pa.record_batch([self._waiting], schema=_SCHEMA))
            self._file.flush()
        self._waiting, self._characters = [], 0

    def parts(self) -> Iterator[tuple[slice, pa.Array]]:
        """Yields the texts that have been flushed, a part at a time, each with the rows that it covers."""
        self._file.seek(0)
        start = 0
        for batch in pa.ipc.open_stream(self._file, options=pa.ipc.IpcReadOptions(use_threads=False)):
            yield slice(start, start + len(batch)), batch["text"]
            start += len(batch)


@dataclasses.dataclass(frozen=True)
class Reviews:
    """One entry for each kept row. `owner` says which of them each row of `clauses` came from, best first.

    A row is `usable` if it may go into a split. `text_hash` is equal for equal texts, and `wording` for texts that
    differ only in case, spacing and punctuation. `fingerprint` is the wording of a long text, and otherwise 0.
    """

    user: np.ndarray
    anonymous: np.ndarray
    item: np.ndarray
    rating: np.ndarray
    time: np.ndarray
    usable: np.ndarray
    has_text: np.ndarray
    text_hash: np.ndarray
    wording: np.ndarray
    fingerprint: np.ndarray
    split: np.ndarray
    position: np.ndarray
    line: np.ndarray
    file: np.ndarray
    texts: TextSpool
    clauses: pa.Table
    owner: np.ndarray
    user_names: pa.Array
    item_names: pa.Array
    file_names: list[str]
    titles: dict[str, str]
    stated_top: float | None
    conventions: Conventions
    drops: DropCounts

    def set_aside(self, rows: np.ndarray, reason: str, *, usual: bool = False) -> None:
        """Keeps the rows of a mask out of the splits, and counts those that were not out already."""
        for row in np.flatnonzero(rows & self.usable):
            self.drops.drop(reason, self.file_names[self.file[row]], int(self.line[row]), usual=usual)
        self.usable[rows] = False


def refuse_if_empty(reviews: Reviews) -> None:
    if not (reviews.usable | np.isfinite(reviews.rating)).any():
        cure = "--columns status= keeps unpublished reviews" if reviews.drops.dropped[reasons.WITHHELD] else None
        raise NeedsPrepareOption(
            f"No review with a rating is left.\n{reviews.drops.describe()}\n"
            f"{cure or 'If a wrong column was read, name the right one with --columns'}.",
            "--columns",
        )


def whole_tables(reviews: Reviews, kept: np.ndarray, sides: np.ndarray, scale: Sequence[float]) -> Iterator[pa.Table]:
    """Yields the rows of the mask `kept`, a part at a time. A rating off the scale becomes NaN."""
    rating = np.where((reviews.rating >= scale[0]) & (reviews.rating <= scale[1]), reviews.rating, np.nan)
    for part, text in reviews.texts.parts():
        user = pc.if_else(reviews.anonymous[part], "", reviews.user_names.take(reviews.user[part]))
        item, split = reviews.item_names.take(reviews.item[part]), pa.array(SPLITS).take(sides[part])
        table = pa.table([user, item, rating[part], text, reviews.time[part], split], schema=REVIEW_SCHEMA)
        yield table.filter(kept[part])


def codes(column: pa.ChunkedArray) -> np.ndarray:
    """Numbers a column's distinct values, by their hashes: Arrow's dictionary would hold all the text a second time."""
    cells = itertools.chain.from_iterable(chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks)
    hashes = np.fromiter(map(hash, cells), np.int64, len(column))
    return np.searchsorted(np.sort(hashes), hashes).astype(np.int32)
