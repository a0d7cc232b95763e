"""Every kept row of the sources, in columns. The texts wait on disk until each row's split is known."""

import dataclasses
import enum
import itertools
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.format import SPLITS
from exrec_jax.data.corpus.reviews import BATCH_ROWS, IDENTIFIED_SCHEMA, scratch_file, writing_scratch
from exrec_jax.data.preparing.drops import DropCounts
from exrec_jax.data.preparing.suppression import Suppression
from exrec_jax.data.readers.errors import NeedsPrepareOption
from exrec_jax.data.readers.sources import Conventions

_SCHEMA = pa.schema({"text": pa.string()})
_BATCH_CHARACTERS = 4_000_000
# A row's side is its split's place in `SPLITS`.
TRAIN, VALIDATION, TEST, UNSPLIT = 0, 1, 2, -1
CLAUSES = pa.schema({"text": pa.large_string(), "feature": pa.string(), "opinion": pa.string(), "polarity": pa.int8()})
EXPORT_SCHEMA = IDENTIFIED_SCHEMA.append(pa.field("state", pa.int8()))
# An odd number, so that multiplying by it loses nothing.
_MIX = np.int64(0x2545F4914F6CDD1D)


class State(enum.IntEnum):
    """What an export says of a review, the gravest last. `HIDDEN` leaves open whether it waits or was rejected."""

    PUBLISHED = 0
    UNSELECTED = 1
    WAITING = 2
    HIDDEN = 3
    REJECTED = 4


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
class Traits:
    """What shows a row to be a copy of another, an entry for each row. Users and items are numbered.

    `wording` is equal for texts that differ only in case, spacing and punctuation. `fingerprint` is the wording of a
    long text, and otherwise 0.
    """

    user: np.ndarray
    anonymous: np.ndarray
    item: np.ndarray
    time: np.ndarray
    wording: np.ndarray
    fingerprint: np.ndarray
    split: np.ndarray


@dataclasses.dataclass(frozen=True)
class Reviews(Traits):
    """One entry for each row. `owner` says which of them each row of `clauses` came from, best first.

    A row is `kept` if it goes into the whole reviews, and `usable` if it may go into a split too. `review` is its own
    ID and `address` its hashed address, if it has them. `source` is a place in `roles_of_sources`. The rating of an
    unpublished row only helps to find its review, and so is held apart.
    """

    review: np.ndarray
    address: np.ndarray
    state: np.ndarray
    rating: np.ndarray
    withheld_rating: np.ndarray
    kept: np.ndarray
    usable: np.ndarray
    has_text: np.ndarray
    source: np.ndarray
    position: np.ndarray
    line: np.ndarray
    file: np.ndarray
    texts: TextSpool
    clauses: pa.Table
    owner: np.ndarray
    user_names: pa.Array
    item_names: pa.Array
    file_names: list[str]
    roles_of_sources: Sequence[Collection[str]]
    titles: dict[str, str]
    groups: dict[str, str]
    stated_top: float | None
    conventions: Conventions
    drops: DropCounts
    suppression: Suppression

    def set_aside(self, rows: np.ndarray, reason: str, *, usual: bool = False) -> None:
        """Keeps the rows of a mask out of the splits, and counts those that were not out already."""
        for row in np.flatnonzero(rows & self.usable):
            self.drops.drop(reason, self.file_names[self.file[row]], int(self.line[row]), usual=usual)
        self.usable[rows] = False


def refuse_if_empty(reviews: Reviews) -> None:
    unrated = reviews.conventions.is_unrated
    if not (reviews.kept if unrated else reviews.usable | np.isfinite(reviews.rating)).any():
        cure = "If a wrong column was read, name the right one with --columns"
        if reviews.state.any():
            cure = "Check --keep" if reviews.conventions.keep else "--columns status= keeps unpublished reviews"
        raise NeedsPrepareOption(
            f"No review{'' if unrated else ' with a rating'} is left.\n{reviews.drops.describe()}\n{cure}.", "--columns"
        )


def whole_tables(reviews: Reviews, chosen: np.ndarray, sides: np.ndarray | None = None) -> Iterator[pa.Table]:
    """Yields the rows of the mask `chosen` as tables of `EXPORT_SCHEMA`. Without `sides`, all are for training."""
    for part, text in reviews.texts.parts():
        user = pc.if_else(reviews.anonymous[part], "", reviews.user_names.take(reviews.user[part]))
        item = reviews.item_names.take(reviews.item[part])
        split = pa.repeat(SPLITS[TRAIN], len(text)) if sides is None else pa.array(SPLITS).take(sides[part])
        rating = np.fmax(reviews.rating[part], reviews.withheld_rating[part])
        rest = (column[part] for column in (reviews.review, reviews.address, reviews.wording, reviews.state))
        columns = [user, item, rating, text, reviews.time[part], split, *rest]
        yield pa.table(columns, schema=EXPORT_SCHEMA).filter(chosen[part])


def outline(reviews: Reviews, sides: np.ndarray | None = None) -> pa.Table:
    """The kept rows, with all that events and variants need of them."""
    columns = {
        "user": pc.if_else(reviews.anonymous, "", reviews.user_names.take(reviews.user)),
        "item": reviews.item_names.take(reviews.item),
        "split": pa.array(SPLITS).take(np.zeros_like(reviews.split) if sides is None else sides),
        "address": pa.array(reviews.address, pa.string()),
    }
    return pa.table(columns | {"time": reviews.time, "wording": reviews.wording}).filter(reviews.kept)


def row_hashes(*columns: np.ndarray) -> np.ndarray:
    """One 64-bit hash for each row of these columns of integers."""
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        key = (key ^ (key >> 32) & 0xFFFFFFFF) * _MIX + column
    return key


def codes(column: pa.ChunkedArray) -> np.ndarray:
    """Numbers a column's distinct values, by their hashes: Arrow's dictionary would hold all the text a second time."""
    cells = itertools.chain.from_iterable(chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks)
    hashes = np.fromiter(map(hash, cells), np.int64, len(column))
    return np.searchsorted(np.sort(hashes), hashes).astype(np.int32)
