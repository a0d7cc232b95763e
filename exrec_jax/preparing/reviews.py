"""Streams the sources into compact columns. A review's whole text is let go as soon as its clauses are known."""

import array
import contextlib
import dataclasses
import logging
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from exrec_jax.corpus.format import SPLITS
from exrec_jax.errors import InputError
from exrec_jax.language.extraction import Clause
from exrec_jax.preparing import drops as reasons
from exrec_jax.preparing.drops import DropCounts
from exrec_jax.preparing.workers import Task, extract_all
from exrec_jax.readers.nete import Indexes, is_quadruple
from exrec_jax.readers.rows import Broken
from exrec_jax.readers.sources import ReviewTable, Sources
from exrec_jax.readers.times import Dates
from exrec_jax.readers.values import as_label, as_text, parse_rating, parse_rating_and_top, parse_split

log = logging.getLogger(__name__)

UNSPLIT = -1
_CLAUSES = pa.schema({"text": pa.large_string(), "feature": pa.string(), "opinion": pa.string(), "polarity": pa.int8()})
_POLARITIES = {"positive": 1, "pos": 1, "negative": -1, "neg": -1}
_ROWS_BEFORE_GIVING_UP = 5000


@dataclasses.dataclass(frozen=True)
class Reviews:
    """One entry for each usable row. `owner` says which of them each row of `clauses` came from, best first."""

    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray
    split: np.ndarray
    position: np.ndarray
    line: np.ndarray
    file: np.ndarray
    fingerprint: np.ndarray
    time: np.ndarray | None
    clauses: pa.Table
    owner: np.ndarray
    user_names: pa.Array
    item_names: pa.Array
    file_names: list[str]
    stated_top: float | None


def read_reviews(
    sources: Sources, indexes: Indexes | None, drops: DropCounts, *, keep_splits: bool, whole_sentences: bool
) -> Reviews:
    collector = _Collector(sources, indexes, drops, keep_splits)
    counts, fingerprints, batches = array.array("i"), array.array("q"), []
    with (
        tqdm(desc="Reading", unit=" reviews", unit_scale=True, delay=3, mininterval=1, leave=False) as progress,
        contextlib.closing(extract_all(collector.tasks(), whole_sentences)) as results,
    ):
        for result in results:
            counts.extend(result.counts)
            fingerprints.extend(result.fingerprints)
            if result.clauses:
                batches.append(pa.record_batch(list(zip(*result.clauses, strict=True)), schema=_CLAUSES))
            progress.update(drops.read - progress.n)
    if indexes is not None:
        indexes.check_range(drops.read)
    return Reviews(
        **{name: np.asarray(column) for name, column in collector.columns.items()},
        fingerprint=np.asarray(fingerprints),
        time=collector.dates.seconds() if sources.timed else None,
        clauses=pa.Table.from_batches(batches, _CLAUSES),
        owner=np.repeat(np.arange(len(counts), dtype=np.int32), np.asarray(counts)),
        user_names=pa.array(list(collector.users), pa.string()),
        item_names=pa.array(list(collector.items), pa.string()),
        file_names=collector.file_names,
        stated_top=next(iter(collector.tops), None),
    )


def refuse_if_faulty(drops: DropCounts) -> None:
    """Many faults mean that the file was misread, and the rows that remain may be wrong too."""
    faults = sum(drops.dropped[reason] for reason in reasons.FAULTS)
    # Shops export every rating, with or without words, so missing text is a sign only when it is nearly everywhere.
    others = faults - drops.dropped[reasons.NO_TEXT]
    if others > max(5, 0.2 * drops.read) or faults > 0.9 * drops.read:
        raise InputError(
            f"Too many rows are unusable.\n{drops.describe()}\nLook at those lines. If a wrong column was read, name "
            "the right one with --columns. --rating-scale sets the scale, and --resplit ignores a split column."
        )


class _Collector:
    def __init__(self, sources: Sources, indexes: Indexes | None, drops: DropCounts, keep_splits: bool) -> None:
        self._sources, self._indexes, self._tally, self._keep_splits = sources, indexes, drops, keep_splits
        kinds = {"user": "i", "item": "i", "rating": "d", "split": "b", "position": "q", "line": "q", "file": "i"}
        self.columns: dict[str, array.array[Any]] = {name: array.array(kind) for name, kind in kinds.items()}
        self.users: dict[str, int] = {}
        self.items: dict[str, int] = {}
        self.file_names: list[str] = []
        self.tops: dict[float, str] = {}
        self.dates = Dates()

    def tasks(self) -> Iterator[Task]:
        roles = None
        with contextlib.closing(self._sources.tables()) as tables:
            for table in tables:
                self.file_names.append(table.name)
                if table.roles != roles:
                    roles = table.roles
                    log.info("%s: %s", table.name, ", ".join(f"{role}={name}" for role, name in roles.items()))
                for line, record in table.rows:
                    self._tally.read += 1
                    outcome = reasons.BROKEN if isinstance(record, Broken) else self._take(table, line, record)
                    if isinstance(outcome, str):
                        self._tally.drop(outcome, table.name, line)
                    else:
                        yield outcome
                    if self._tally.read == _ROWS_BEFORE_GIVING_UP and not self.users and self._indexes is None:
                        refuse_if_faulty(self._tally)

    def _take(self, table: ReviewTable, line: int, record: dict[str, Any]) -> Task | str:
        """Stores a row and returns its task, or returns the reason to drop it."""
        cells = {role: record.get(name) for role, name in table.roles.items()}
        position = self._tally.read - 1
        split = None
        if self._indexes is not None:
            if (split := self._indexes.split_of.get(position)) is None:
                return reasons.UNINDEXED
        elif self._keep_splits:
            split = parse_split(cells["split"]) if "split" in cells else table.split
            if split is None and "split" in cells:
                return reasons.NO_SPLIT
        user, item, text = as_label(cells["user"]), as_label(cells["item"]), as_text(cells["text"])
        rating, top = parse_rating_and_top(cells["rating"])
        if not user or not item:
            return reasons.NO_ID
        # Test rows are kept whatever they hold, so that predictions line up with them.
        if split != "test":
            if rating is None:
                return reasons.NO_RATING
            if not text:
                return reasons.NO_TEXT
            if top is not None and top not in self.tops:
                self._note_top(top, f"{cells['rating']!r} ({table.name}, line {line})")
        if self._sources.timed and not self.dates.add(cells["time"], table.name, line):
            return reasons.NO_TIME
        row = (
            self.users.setdefault(user, len(self.users)),
            self.items.setdefault(item, len(self.items)),
            math.nan if rating is None else rating,
            UNSPLIT if split is None else SPLITS.index(split),
            position,
            line,
            len(self.file_names) - 1,
        )
        for column, value in zip(self.columns.values(), row, strict=True):
            column.append(value)
        return Task(text, _given_clauses(table, record, cells, text, split is not None), keep_text=split is not None)

    def _note_top(self, top: float, example: str) -> None:
        self.tops[top] = example
        if len(self.tops) > 1:
            raise InputError(f"The ratings are on two scales: {' and '.join(self.tops.values())}. Put them on one.")


def _given_clauses(
    table: ReviewTable, record: dict[str, Any], cells: dict[str, Any], text: str, is_split: bool
) -> list[Clause] | None:
    """The clauses that the source supplies, or None where the extractor must find them."""
    if table.annotated:
        found = record.get("sentence")
        quadruples = filter(is_quadruple, found if isinstance(found, list) else [])
        clauses = [_clause(said, feature, opinion, sign) for feature, opinion, said, sign in quadruples]
        return [clause for clause in clauses if clause.text] or ([Clause(text)] if is_split else [])
    if as_text(cells.get("feature")) or (is_split and "feature" in cells):
        return [_clause(text, cells["feature"], cells.get("opinion"), cells.get("polarity"))]
    return None


def _clause(text: Any, feature: Any, opinion: Any, polarity: Any) -> Clause:
    sign = _POLARITIES.get(as_text(polarity).lower()) or parse_rating(polarity) or 0
    return Clause(as_text(text), as_text(feature), as_text(opinion), (sign > 0) - (sign < 0))
