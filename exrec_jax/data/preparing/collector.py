"""Takes the sources' rows one at a time, and keeps what each says in compact columns."""

import array
import contextlib
import dataclasses
import logging
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from exrec_jax.data.corpus.format import SPLITS
from exrec_jax.data.corpus.reviews import REVIEW_SCHEMA
from exrec_jax.data.preparing import drops as reasons
from exrec_jax.data.preparing.catalog import Titles, names_items
from exrec_jax.data.preparing.drops import DropCounts
from exrec_jax.data.preparing.identity import GUEST_IDS, Users, is_nobody, review_key
from exrec_jax.data.preparing.moderation import Moderation
from exrec_jax.data.preparing.ratings import with_thumbs_settled
from exrec_jax.data.preparing.reviews import CLAUSES, UNSPLIT, Reviews, TextSpool
from exrec_jax.data.preparing.workers import Task, extract_all
from exrec_jax.data.readers.columns import REQUIRED
from exrec_jax.data.readers.dates import Dates
from exrec_jax.data.readers.nete import Indexes, is_quadruple
from exrec_jax.data.readers.rows import Broken
from exrec_jax.data.readers.sources import ReviewTable, Sources
from exrec_jax.data.readers.values import (
    as_label,
    as_text,
    parse_rating,
    parse_rating_and_top,
    parse_split,
    parse_thumb,
    with_line_breaks,
)
from exrec_jax.system.errors import InputError
from exrec_jax.text.extraction import Clause

log = logging.getLogger(__name__)

_POLARITIES = {"positive": 1, "pos": 1, "negative": -1, "neg": -1}
_ROWS_BEFORE_GIVING_UP = 5000
# A name changes too freely to split any but a guest's ID, and a plain `author` may be the book's.
_DISPLAY_NAME = re.compile("user|reviewer|customer|comment|display|nick")
_TYPECODES = {
    **{"item": "i", "rating": "d", "thumb": "b", "complete": "b", "has_text": "b", "text_hash": "q"},
    **{"split": "b", "position": "q", "line": "q", "file": "i"},
}


class Collector:
    """A row is `complete` if it has all that a split needs. Any row that names an item and is published is kept.

    `splits` is the index files, True to follow the splits that the sources give, or False to ignore them.
    """

    def __init__(self, sources: Sources, splits: Indexes | bool) -> None:
        conventions = sources.conventions
        self._sources, self._conventions, self._splits = sources, conventions, splits
        self.columns: dict[str, array.array[Any]] = {name: array.array(code) for name, code in _TYPECODES.items()}
        self.items: dict[str, int] = {}
        self.file_names: list[str] = []
        self.roles: dict[str, str] = {}
        self.tops: dict[float, str] = {}
        self.drops, self.texts, self.titles = DropCounts(), TextSpool(), Titles()
        self.users = Users(conventions.shared_ids)
        self.dates = Dates(conventions.date_format, conventions.day_first)
        self.moderation = Moderation(conventions.columns.get("status"))

    def tasks(self) -> Iterator[Task]:
        """Reads every row, and yields a task for each that is kept."""
        shown = None
        with contextlib.closing(self._sources.tables()) as tables:
            for table in tables:
                if self._is_rest_of_corpus(table):
                    log.info("Passed over: %s. Of a corpus's folder, only the three splits are read.", table.name)
                    continue
                self.file_names.append(table.name)
                self.roles |= {role: table.roles[role] for role in (*REQUIRED, "time") if role in table.roles}
                sure = {role: name for role, name in table.roles.items() if self._is_sure(role, name)}
                if sure != shown:
                    shown = sure
                    log.info("%s: %s", table.name, ", ".join(f"{role}={name}" for role, name in sure.items()))
                    if "text" not in sure and "text" not in self._conventions.columns:
                        log.warning("Warning: %s has no column of text, so it is read as ratings alone.", table.name)
                statuses = self.moderation.columns(table.columns, table.roles)
                for line, record in table.rows:
                    self.drops.read += 1
                    if isinstance(record, Broken):
                        self.drops.drop(reasons.BROKEN, table.name, line)
                    elif self.moderation.withholds(record, statuses):
                        self.drops.drop(reasons.WITHHELD, table.name, line)
                        self._note_withheld(table, record)
                    elif task := self._take(table, sure, line, record):
                        yield task
                    if self.drops.read == _ROWS_BEFORE_GIVING_UP and not any(self.columns["complete"]):
                        self._check_faults()
        self.texts.flush()

    def _is_rest_of_corpus(self, table: ReviewTable) -> bool:
        """A corpus as a source is its three splits. Its other files may look like tables of reviews too."""
        if table.name.endswith("corpus.json") and "format_version" in table.columns:
            return True
        ours = table.name.endswith("reviews.parquet") and set(table.columns) >= set(REVIEW_SCHEMA.names)
        return ours and table.name not in map(str, self._sources.names)

    def _note_withheld(self, table: ReviewTable, record: dict[str, Any]) -> None:
        user, item, text = (record.get(table.roles.get(role, "")) for role in ("user", "item", "text"))
        user = as_label(user)
        user = "" if is_nobody(user) or user in self._conventions.shared_ids else user
        self.drops.withheld.add(review_key(user, as_label(item), with_line_breaks(as_text(text))))

    def _check_faults(self) -> None:
        if not isinstance(self._splits, Indexes):
            self.drops.refuse_if_faulty(gaps_allowed=not self._sources.needs_text)

    def _is_sure(self, role: str, column: str) -> bool:
        """Whether the column's name is proof enough of its role."""
        if role in self._conventions.columns:
            return True
        if role == "title":
            return names_items(column) or column == self._conventions.title_column
        return role != "email" or "mail" in column

    def _take(self, table: ReviewTable, sure: dict[str, str], line: int, record: dict[str, Any]) -> Task | None:
        cells = {role: record.get(name) for role, name in table.roles.items()}
        split, fault = self._split_of(table, cells)
        if not (item := as_label(cells["item"])):
            fault = fault or reasons.NO_ID
        if fault:
            self.drops.drop(fault, table.name, line)
            return None
        rating, top = parse_rating_and_top(cells["rating"])
        thumb = parse_thumb(cells["rating"]) if rating is None else None
        given_text = as_text(cells.get("text"))
        text = with_line_breaks(given_text)
        dated = self.dates.add(cells.get("time"), table.name, line)
        # Test rows are kept whatever they hold, so that predictions line up with them.
        if split != "test" and top is not None and top not in self.tops:
            self._note_top(top, f"{cells['rating']!r} ({table.name}, line {line})")
        if split != "test" and rating is None and thumb is None:
            fault, usual = reasons.NO_RATING, not self._sources.needs_text and not as_text(cells["rating"])
        elif split != "test" and not text:
            fault, usual = reasons.NO_TEXT, True
        elif self._sources.timed and not dated:
            fault, usual = reasons.NO_TIME, False
        if fault:
            self.drops.drop(fault, table.name, line, usual=usual)
        user = as_label(cells["user"])
        told_apart = "email" in sure or (user in GUEST_IDS and _DISPLAY_NAME.search(table.roles.get("email", "")))
        self.users.add(user, as_label(cells["email"]) if told_apart else "")
        self.texts.add(text)
        if "title" in cells:
            self.titles.add(item, cells["title"], table.roles["title"], sure="title" in sure)
        row = (
            self.items.setdefault(item, len(self.items)),
            rating if rating is not None else math.nan if thumb is None else float(thumb),
            thumb is not None,
            not fault,
            bool(text),
            hash(text),
            UNSPLIT if split is None else SPLITS.index(split),
            self.drops.read - 1,
            line,
            len(self.file_names) - 1,
        )
        for column, value in zip(self.columns.values(), row, strict=True):
            column.append(value)
        if fault:
            return Task(text, [], keep_text=False)
        text = text if split is None else given_text
        return Task(text, _given_clauses(table, record, cells, text, split is not None), keep_text=split is not None)

    def _split_of(self, table: ReviewTable, cells: dict[str, Any]) -> tuple[str | None, str | None]:
        """The row's split if it has one, and the reason to drop it if it should have."""
        if isinstance(self._splits, Indexes):
            split = self._splits.split_of.get(self.drops.read - 1)
            return split, None if split else reasons.UNINDEXED
        if self._splits and "split" in cells:
            split = parse_split(cells["split"])
            return split, None if split else reasons.NO_SPLIT
        return table.split if self._splits else None, None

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


def collect_reviews(sources: Sources, splits: Indexes | bool, *, whole_sentences: bool | None) -> Reviews:
    """With `whole_sentences` None, no clause is extracted. `splits` is as for `Collector`."""
    collector, conventions = Collector(sources, splits), sources.conventions
    tasks = collector.tasks()
    if whole_sentences is None:
        tasks = (task._replace(given=[]) for task in tasks)
    counts, wordings, long, batches = array.array("i"), array.array("q"), array.array("b"), []
    with (
        tqdm(desc="Reading", unit=" reviews", unit_scale=True, delay=3, mininterval=1, leave=False) as progress,
        contextlib.closing(extract_all(tasks, bool(whole_sentences))) as results,
    ):
        for result in results:
            counts.extend(result.counts)
            wordings.extend(result.wordings)
            long.extend(result.long)
            if result.clauses:
                batches.append(pa.record_batch(list(zip(*result.clauses, strict=True)), schema=CLAUSES))
            progress.update(collector.drops.read - progress.n)
    if isinstance(splits, Indexes):
        splits.check_range(collector.drops.read)
    collector.moderation.report()
    collector.drops.refuse_if_faulty(gaps_allowed=not sources.needs_text)
    columns, wording = {name: np.asarray(column) for name, column in collector.columns.items()}, np.asarray(wordings)
    authors, (titles, title_column) = collector.users.settle(columns["item"], wording), collector.titles.settle()
    thumb, time = columns.pop("thumb").view(bool), collector.dates.seconds(needed=sources.timed)
    reviews = Reviews(
        usable=columns.pop("complete").view(bool),
        has_text=columns.pop("has_text").view(bool),
        **columns,
        user=authors.user,
        anonymous=authors.anonymous,
        time=time,
        wording=wording,
        fingerprint=wording * np.asarray(long),
        texts=collector.texts,
        clauses=pa.Table.from_batches(batches, CLAUSES),
        owner=np.repeat(np.arange(len(counts), dtype=np.int32), np.asarray(counts)),
        user_names=authors.names,
        item_names=pa.array(list(collector.items), pa.string()),
        file_names=collector.file_names,
        titles=titles,
        stated_top=next(iter(collector.tops), None),
        conventions=dataclasses.replace(
            conventions,
            roles=collector.roles,
            day_first=collector.dates.day_first,
            shared_ids=authors.shared_ids,
            title_column=title_column or conventions.title_column,
        ),
        drops=collector.drops,
    )
    reviews.set_aside(reviews.user == reviews.user_names.index("").as_py(), reasons.NO_ID, usual=True)
    # A source that is already split keeps its rows, under whatever name.
    reviews.set_aside(reviews.anonymous & (reviews.split == UNSPLIT), reasons.ANONYMOUS)
    return with_thumbs_settled(reviews, thumb) if thumb.any() else reviews
