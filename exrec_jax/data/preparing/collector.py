"""Takes the sources' rows one at a time, and keeps what each says in compact columns."""

import array
import contextlib
import dataclasses
import hashlib
import logging
import math
import re
import shlex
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
from exrec_jax.data.preparing.moderation import Moderation
from exrec_jax.data.preparing.people import GUEST_IDS, Users
from exrec_jax.data.preparing.ratings import with_thumbs_settled
from exrec_jax.data.preparing.reviews import CLAUSES, UNSPLIT, Reviews, State, TextSpool
from exrec_jax.data.preparing.suppression import Suppression
from exrec_jax.data.preparing.workers import Task, extract_all
from exrec_jax.data.readers.columns import REQUIRED
from exrec_jax.data.readers.dates import Dates
from exrec_jax.data.readers.errors import NeedsPrepareOption
from exrec_jax.data.readers.nete import Indexes, is_quadruple
from exrec_jax.data.readers.rows import Broken
from exrec_jax.data.readers.sources import ReviewTable, Sources
from exrec_jax.data.readers.values import (
    as_label,
    as_text,
    is_address,
    is_gap,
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
    **{"item": "i", "rating": "d", "withheld_rating": "d", "thumb": "b", "complete": "b", "has_text": "b"},
    **{"state": "b", "split": "b", "position": "q", "line": "q", "file": "i", "source": "i"},
}


class Collector:
    """A row is `complete` if it has all that a split needs. Any review is taken, published or not.

    `splits` is the index files, True to follow the splits that the sources give, or False to ignore them.
    """

    def __init__(self, sources: Sources, splits: Indexes | bool) -> None:
        conventions = sources.conventions
        self._sources, self._conventions, self._splits = sources, conventions, splits
        self.columns: dict[str, array.array[Any]] = {name: array.array(code) for name, code in _TYPECODES.items()}
        self.items: dict[str, int] = {}
        self.file_names: list[str] = []
        self.roles: dict[str, str] = {}
        self.roles_of_sources: list[set[str]] = [set() for _ in sources.names]
        self.ids: list[str] = []
        self.statuses: list[list[str]] = []
        self.parents: set[str] = set()
        self.columns_passed_over: dict[str, str] = {}
        self.tops: dict[float, str] = {}
        self.drops, self.texts, self.titles = DropCounts(), TextSpool(), Titles()
        self.users, self.groups = Users(), dict[str, str]()
        self.dates = Dates(conventions.date_format, conventions.day_first)

    def tasks(self) -> Iterator[Task]:
        """Reads every row, and yields a task for each that is kept."""
        shown = None
        with contextlib.closing(self._sources.tables()) as tables:
            for table in tables:
                if self._is_rest_of_corpus(table):
                    log.info("Passed over: %s. Of a corpus's folder, only the three splits are read.", table.name)
                    continue
                self.file_names.append(table.name)
                self.roles |= {role: table.roles[role] for role in (*REQUIRED, "time", "review") if role in table.roles}
                self.roles_of_sources[table.source].update(table.roles)
                if "review" not in table.roles and "id" in table.columns:
                    self.columns_passed_over["review"] = ""
                sure = {role: name for role, name in table.roles.items() if self._is_sure(table, role)}
                self.roles |= {"email": sure["email"]} if "email" in sure else {}
                if sure != shown:
                    shown = sure
                    log.info("%s: %s", table.name, ", ".join(f"{role}={name}" for role, name in sure.items()))
                    if "text" not in sure and "text" not in self._conventions.columns:
                        log.warning("Warning: %s has no column of text, so it is read as ratings alone.", table.name)
                    if table.unread:
                        log.info(
                            "Text in %s is left unread. --columns text=A+B reads several.", ", ".join(table.unread)
                        )
                yield from self._tasks_of(table, sure)
        self.texts.flush()

    def _tasks_of(self, table: ReviewTable, sure: dict[str, str]) -> Iterator[Task]:
        moderation = Moderation(table, self._conventions)
        self.statuses.append(moderation.statuses)
        self.parents.update(moderation.parents)
        for line, record in table.rows:
            self.drops.read += 1
            if isinstance(record, Broken):
                self.drops.drop(reasons.BROKEN, table.name, line)
            elif reason := moderation.other_kind(record):
                self.drops.drop(reason, table.name, line)
            elif task := self._take(table, sure, line, record, moderation.state(record)):
                yield task
            if self.drops.read == _ROWS_BEFORE_GIVING_UP and not any(self.columns["complete"]):
                self._check_faults()
        moderation.finish()

    def _is_rest_of_corpus(self, table: ReviewTable) -> bool:
        """A corpus as a source is its three splits. Its other files may look like tables of reviews too."""
        if table.name.endswith("corpus.json") and "format_version" in table.columns:
            return True
        ours = table.name.endswith("reviews.parquet") and set(table.columns) >= set(REVIEW_SCHEMA.names)
        return ours and table.name not in map(str, self._sources.names)

    def _check_faults(self) -> None:
        if not isinstance(self._splits, Indexes):
            self.drops.refuse_if_faulty(gaps_allowed=not self._sources.needs_text)

    def _is_sure(self, table: ReviewTable, role: str) -> bool:
        """Whether the column plays its role for certain."""
        column = table.roles[role]
        if role in self._conventions.columns:
            return True
        if role == "title":
            return names_items(column) or column == self._conventions.title_column
        return role != "email" or "mail" in column or any(is_address(as_text(row.get(column))) for row in table.head)

    def _take(
        self, table: ReviewTable, sure: dict[str, str], line: int, record: dict[str, Any], state: State
    ) -> Task | None:
        cells = {role: record.get(name) for role, name in table.roles.items()}
        split, fault = self._split_of(table, cells)
        item, review = as_label(cells["item"]), cells.get("review")
        # pandas writes a column of numbers with a gap as floats.
        review = "" if is_gap(review) else as_label(review).removesuffix(".0")
        # A takedown may name its review and nothing else.
        if not (item or (state and review)):
            fault = fault or reasons.NO_ID
        withheld = state and (reasons.UNSELECTED if state == State.UNSELECTED else reasons.WITHHELD)
        if fault:
            self.drops.drop(withheld or fault, table.name, line)
            return None
        stars = parse_rating(cells.get("rating")) if withheld else None
        cells["rating"] = None if withheld else cells.get("rating")
        rating, top = parse_rating_and_top(cells["rating"])
        thumb = parse_thumb(cells["rating"]) if rating is None else None
        given_text = as_text(cells.get("text"))
        text = with_line_breaks(given_text)
        dated = self.dates.add(cells.get("time"), table.name, line)
        # Test rows are kept whatever they hold, so that predictions line up with them.
        if split != "test" and top is not None and top not in self.tops:
            self._note_top(top, f"{cells['rating']!r} ({table.name}, line {line})")
        if withheld:
            fault, usual = withheld, False
        elif split != "test" and rating is None and thumb is None and "rating" in table.roles:
            fault, usual = reasons.NO_RATING, not self._sources.needs_text and not as_text(cells["rating"])
        elif split != "test" and not text:
            fault, usual = reasons.NO_TEXT, True
        elif self._sources.timed and not dated:
            fault, usual = reasons.NO_TIME, False
        if fault:
            self.drops.drop(fault, table.name, line, usual=usual)
        user = as_label(cells.get("user"))
        told_apart = "email" in sure or (user in GUEST_IDS and _DISPLAY_NAME.search(table.roles.get("email", "")))
        self.users.add(user, as_label(cells["email"]) if told_apart else "")
        self.texts.add(text)
        self.ids.append(review)
        if "title" in cells and not withheld:
            self.titles.add(item, cells["title"], table.roles["title"], sure="title" in sure)
        if item and not withheld:
            self._note_group(table, record, item)
        row = (
            self.items.setdefault(item, len(self.items)),
            rating if rating is not None else math.nan if thumb is None else float(thumb),
            math.nan if stars is None else stars,
            thumb is not None,
            not fault,
            bool(text),
            state,
            UNSPLIT if split is None else SPLITS.index(split),
            self.drops.read - 1,
            line,
            len(self.file_names) - 1,
            table.source,
        )
        for column, value in zip(self.columns.values(), row, strict=True):
            column.append(value)
        if fault:
            return Task(text, [], keep_text=False)
        text = text if split is None else given_text
        return Task(text, _given_clauses(table, record, cells, text, split is not None), keep_text=split is not None)

    def _note_group(self, table: ReviewTable, record: dict[str, Any], item: str) -> None:
        if "group" in table.roles:
            if not is_gap(group := record.get(table.roles["group"])):
                self.groups.setdefault(item, as_label(group))
        # Amazon's reviews are read by their parent, which requests and orders may not know.
        elif table.roles["item"] == "parent_asin" and as_label(record.get("asin")) not in ("", item):
            self.groups.setdefault(item, item)
            self.groups.setdefault(as_label(record["asin"]), item)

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


def collect_reviews(
    sources: Sources, splits: Indexes | bool, *, whole_sentences: bool | None, suppression: Suppression | None = None
) -> Reviews:
    """With `whole_sentences` None, no clause is extracted. `splits` is as for `Collector`.

    `suppression` is that of the corpus to which the reviews will be added.
    """
    collector, conventions = Collector(sources, splits), sources.conventions
    counts, wordings, long, batches = array.array("i"), array.array("q"), array.array("b"), []
    with (
        tqdm(desc="Reading", unit=" reviews", unit_scale=True, delay=3, mininterval=1, leave=False) as progress,
        contextlib.closing(extract_all(collector.tasks(), whole_sentences)) as results,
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
    collector.drops.refuse_if_faulty(gaps_allowed=not sources.needs_text)
    columns, wording = {name: np.asarray(column) for name, column in collector.columns.items()}, np.asarray(wordings)
    users, shared, passed_over = collector.users, set(conventions.shared_ids), collector.columns_passed_over
    anonymous, (titles, title_column) = users.anonymous(columns["item"], wording, shared), collector.titles.settle()
    # The key follows from the source, so that preparing it twice gives the same corpus.
    everyone = "\0".join([*users.addresses, *users.ids, *collector.items])
    suppression = suppression or Suppression({}, hashlib.sha256(everyone.encode()).hexdigest()[:32])
    if not conventions.inherited and users.has_others_addresses():
        passed_over["email"] = ""
    hashed = [suppression.address(name) if name and "email" not in passed_over else "" for name in users.addresses]
    thumb, time = columns.pop("thumb").view(bool), collector.dates.seconds(needed=sources.timed or sources.ordered)
    reviews = Reviews(
        usable=columns.pop("complete").view(bool),
        has_text=columns.pop("has_text").view(bool),
        **columns,
        kept=columns["state"] == State.PUBLISHED,
        user=np.asarray(users.user),
        anonymous=anonymous,
        address=np.array(hashed, object)[np.asarray(users.address)],
        review=np.array(collector.ids, object),
        time=time,
        wording=wording,
        fingerprint=wording * np.asarray(long),
        texts=collector.texts,
        clauses=pa.Table.from_batches(batches, CLAUSES),
        owner=np.repeat(np.arange(len(counts), dtype=np.int32), np.asarray(counts)),
        user_names=pa.array(list(users.ids), pa.string()),
        item_names=pa.array(list(collector.items), pa.string()),
        file_names=collector.file_names,
        roles_of_sources=collector.roles_of_sources,
        titles=titles,
        groups={} if conventions.columns.get("group") == "" else collector.groups,
        stated_top=next(iter(collector.tops), None),
        conventions=dataclasses.replace(
            conventions,
            columns={**passed_over, **conventions.columns},
            roles=collector.roles,
            statuses=sorted(set.intersection(*map(set, collector.statuses))) if collector.statuses else [],
            parents=sorted(collector.parents),
            day_first=collector.dates.day_first,
            shared_ids=sorted(shared),
            title_column=title_column or conventions.title_column,
        ),
        drops=collector.drops,
        suppression=suppression,
    )
    _refuse_unmarked_replies(reviews)
    return with_thumbs_settled(reviews, thumb) if thumb.any() else reviews


def _refuse_unmarked_replies(reviews: Reviews) -> None:
    """A shop that answers its customers shows as one author, who rates nothing and wrote most of what is unrated."""
    # Some shops write 0 for no rating.
    low = reviews.conventions.rating_scale[0] if reviews.conventions.rating_scale else (reviews.rating > 1).any()
    rated = np.isfinite(reviews.rating) & ((reviews.rating != 0) | (low <= 0))
    unrated = reviews.kept & reviews.has_text & ~rated & (reviews.split == UNSPLIT)
    if reviews.conventions.keep or not rated.any() or not unrated.any():
        return
    theirs = reviews.user == (author := np.bincount(reviews.user[unrated]).argmax())
    if (count := (theirs & unrated).sum()) >= max(3, unrated.sum() / 2) and not rated[theirs].any():
        ratings = ",".join(f"{rating:g}" for rating in np.unique(reviews.rating[rated])[:10])
        raise NeedsPrepareOption(
            f"{count:,} rows by {reviews.user_names[author].as_py()!r}, who rates nothing, seem to be the shop's own "
            f"replies. Say which rows are reviews with --keep COLUMN=VALUE, as in --keep "
            f"{shlex.quote(reviews.conventions.roles['rating'] + '=' + ratings)}. A last comma keeps the unrated too.",
            "--keep",
        )
