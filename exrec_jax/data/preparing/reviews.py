"""Every kept row of the sources, with its user, rating and time settled by what all the rows together show."""

import array
import contextlib
import dataclasses

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from exrec_jax.data.preparing import drops as reasons
from exrec_jax.data.preparing.collector import UNSPLIT, Collector
from exrec_jax.data.preparing.conventions import Conventions
from exrec_jax.data.preparing.drops import DropCounts
from exrec_jax.data.preparing.splits import TEST
from exrec_jax.data.preparing.spool import TextSpool
from exrec_jax.data.preparing.workers import extract_all
from exrec_jax.data.readers.errors import NeedsPrepareOption
from exrec_jax.data.readers.nete import Indexes
from exrec_jax.data.readers.sources import Sources

CLAUSES = pa.schema({"text": pa.large_string(), "feature": pa.string(), "opinion": pa.string(), "polarity": pa.int8()})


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


def collect_reviews(
    sources: Sources, conventions: Conventions, splits: Indexes | bool, *, whole_sentences: bool | None
) -> Reviews:
    """With `whole_sentences` None, no clause is extracted. `splits` is as for `Collector`."""
    collector = Collector(sources, conventions, splits)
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
    return _with_thumbs_settled(reviews, thumb) if thumb.any() else reviews


def refuse_if_empty(reviews: Reviews) -> None:
    if not (reviews.usable | np.isfinite(reviews.rating)).any():
        cure = "--columns status= keeps unpublished reviews" if reviews.drops.dropped[reasons.WITHHELD] else None
        raise NeedsPrepareOption(
            f"No review with a rating is left.\n{reviews.drops.describe()}\n"
            f"{cure or 'If a wrong column was read, name the right one with --columns'}.",
            "--columns",
        )


def _with_thumbs_settled(reviews: Reviews, thumb: np.ndarray) -> Reviews:
    """Yes and no are the two ends of the scale, unless they are strays among stars."""
    counted = reviews.split != TEST
    stars = np.isfinite(reviews.rating) & ~np.isin(reviews.rating, (0, 1))
    if (stars & counted).sum() >= (thumb & counted).sum():
        reviews.rating[thumb] = np.nan
        reviews.set_aside(thumb & counted, reasons.NO_RATING)
        return reviews
    if (scale := reviews.conventions.rating_scale) is not None:
        reviews.rating[thumb] = np.where(reviews.rating[thumb], scale[1], scale[0])
        return reviews
    return dataclasses.replace(reviews, conventions=dataclasses.replace(reviews.conventions, rating_scale=(0, 1)))
