"""Reviews in, corpus out; and further reviews for a corpus that exists, read by the same rules."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from exrec_jax.data.corpus.format import SPLITS, Corpus, check_destination, describe, write_corpus
from exrec_jax.data.corpus.reviews import REVIEW_SCHEMA, ReviewFile
from exrec_jax.data.preparing.catalog import Catalog
from exrec_jax.data.preparing.collector import collect_reviews
from exrec_jax.data.preparing.ledger import outdated_states, settle
from exrec_jax.data.preparing.moderation import parse_keep
from exrec_jax.data.preparing.people import with_owners
from exrec_jax.data.preparing.ratings import check_same_scale, settle_given_scale, settle_scale
from exrec_jax.data.preparing.reviews import TRAIN, UNSPLIT, Reviews, State, refuse_if_empty, whole_tables
from exrec_jax.data.preparing.selection import Settings, check_core, select_all, select_core
from exrec_jax.data.preparing.splits import keep_splits, sides_of
from exrec_jax.data.preparing.suppression import Suppression
from exrec_jax.data.readers.columns import parse_columns
from exrec_jax.data.readers.errors import NeedsPrepareOption
from exrec_jax.data.readers.files import source_hash
from exrec_jax.data.readers.nete import find_indexes
from exrec_jax.data.readers.sources import Conventions, Source, Sources, as_sources, source_name
from exrec_jax.system.errors import InputError
from exrec_jax.system.storage import PathLike

log = logging.getLogger(__name__)


def prepare_corpus(
    sources: Source | Sequence[Source],
    out: PathLike,
    *,
    columns: str | Mapping[str, str | int] | None = None,
    keep: str | Sequence[str] | Mapping[str, Any] | None = None,
    min_reviews: int = 3,
    min_feature_count: int = 3,
    split: str = "random",
    split_index: PathLike | int | None = None,
    seed: int = 0,
    resplit: bool = False,
    keep_sentences: bool = False,
    rating_scale: Sequence[float] | None = None,
    encoding: str | None = None,
    date_format: str | None = None,
    items: PathLike | None = None,
) -> Corpus:
    """Turns reviews into a corpus, writes it to the folder `out` and returns it.

    A source that is already split keeps its rows, text and splits. Raises `InputError`, and leaves `out` as it was,
    if no corpus can be made.

    Args:
        sources: Files, archives, folders, `hf:NAME_OR_FOLDER`, `tfds:NAME_OR_FOLDER`, or pandas, Polars or Arrow
            tables.
        out: A new or empty folder, or a corpus to replace.
        columns: Columns by role, where the usual names do not find them: `{"text": "Body"}` or `"text=Body"`.
        keep: Keeps only the rows so marked, here and in later updates: `{"status_id": 1}` or `"status_id=1"`.
        min_reviews: The fewest rows that a user or an item may have. With 0, no source is refused as too sparse.
        min_feature_count: The fewest rows that a feature may have.
        split: `random`, with every user and item in training, or `time`.
        split_index: A folder of index files, or its name inside a NETE folder, where the default is `1`.
        seed: Seeds the random split.
        resplit: Treats a source that is already split as if it were not.
        keep_sentences: Keeps a whole sentence from each review, with or without a feature. For any language.
        rating_scale: The lowest and highest rating, where they should not be inferred.
        encoding: The encoding of text files, where it should not be detected.
        date_format: A `strptime` pattern, where the dates' spelling should not be detected.
        items: A catalogue: a table of item IDs and titles.
    """
    settings = Settings(min_reviews, min_feature_count, split, seed, keep_sentences)
    conventions = Conventions(parse_columns(columns), encoding, date_format, rating_scale, parse_keep(keep))
    check_destination(out)
    sparse = min_reviews == 0 or "" in map(conventions.columns.get, ("user", "rating", "text"))
    corpus = make_corpus(
        sources, settings, conventions, split_index=split_index, resplit=resplit, items=items, sparse=sparse
    )
    write_corpus(corpus, out)
    return corpus


def make_corpus(
    sources: Source | Sequence[Source],
    settings: Settings,
    conventions: Conventions,
    *,
    split_index: PathLike | int | None = None,
    resplit: bool = False,
    items: PathLike | None = None,
    sparse: bool = False,
) -> Corpus:
    """With `sparse`, the limits are lifted where they would leave too little, and the splits may be empty."""
    reading = Sources(as_sources(sources), conventions, timed=settings.split == "time", needs_text=not sparse)
    if resplit and split_index is not None:
        raise InputError("--resplit ignores index files and --split-index names some. Give only one of them.")
    indexes = None if resplit else find_indexes(reading.lone_path, split_index)
    catalog = None if items is None else Catalog(items)
    reviews = with_owners(collect_reviews(reading, indexes or not resplit, whole_sentences=settings.keep_sentences))
    refuse_if_empty(reviews)
    reviews.drops.refuse_if_faulty(gaps_allowed=sparse)

    if (reviews.split == UNSPLIT).all():
        scale = settle_scale(reviews)
        reviews.drops.refuse_if_faulty(gaps_allowed=sparse)
        reviews = settle(reviews)
        refuse_if_empty(reviews)
        reviews, clauses, made = _split_afresh(reviews, settings, sparse)
    elif reading.timed:
        raise NeedsPrepareOption("The source is already split. Add --resplit to split it by time instead.", "--resplit")
    else:
        clauses, made = keep_splits(reviews, indexes, settings.seed), {"split": "given"}
        scale = settle_given_scale(reviews, reviews.owner[clauses[TRAIN]])
        # Every row stays, so an ID that comes again is given up for a derived one.
        reviews.review[np.delete(np.arange(len(reviews.review)), np.unique(reviews.review, return_index=True)[1])] = ""

    rows = [reviews.owner[chosen] for chosen in clauses]
    tables = {name: _table(reviews, chosen, reading.timed) for name, chosen in zip(SPLITS, clauses, strict=True)}
    reviews.rating[(reviews.rating < scale[0]) | (reviews.rating > scale[1])] = np.nan
    whole = ReviewFile.of(whole_tables(reviews, reviews.kept, sides_of(reviews, rows, by_time=reading.timed)))
    drops = reviews.drops
    info = {
        "sources": list(map(source_name, reading.names)),
        "settings": made,
        **dataclasses.replace(reviews.conventions, rating_scale=scale).as_info(),
        "rows_read": drops.read,
        "dropped": dict(+drops.dropped),
        "first_dropped_lines": {reason: [line for _, line in lines] for reason, lines in drops.first_lines.items()},
        "anonymous": int((reviews.anonymous & reviews.kept).sum()),
        "catalog": catalog is not None,
        **reviews.suppression.as_info(),
    }
    # Index files may lie outside the source.
    if indexes is None and (hashed := source_hash(reading.names)):
        info["source_hash"] = hashed
    log.info("%s", drops.describe(kept_whole=len(whole)))
    corpus = Corpus(tables, info, titles_of(reviews, catalog), whole)
    return dataclasses.replace(corpus, info=describe(corpus))


def titles_of(reviews: Reviews, catalog: Catalog | None) -> dict[str, str]:
    return reviews.titles | (
        catalog.titles(reviews.item_names.take(np.unique(reviews.item[reviews.kept])).to_pylist()) if catalog else {}
    )


def _split_afresh(
    reviews: Reviews, settings: Settings, sparse: bool
) -> tuple[Reviews, list[np.ndarray], dict[str, Any]]:
    """Returns the reviews, each split's clauses among theirs, and the settings that were followed."""
    core, made = select_core(reviews, settings), dataclasses.asdict(settings)
    if sparse and (not core.fills_every_split or len(core.chosen) < reviews.usable.sum() / 10):
        log.info(
            "Too few reviews (%s) have a feature and an opinion and are within the usual limits, so the splits have "
            "no limits. A held-out review's user may have no other.",
            f"{len(core.chosen):,}",
        )
        everything = select_all(reviews, settings)
        return (
            everything.reviews,
            everything.finish(),
            made | {"min_reviews": 0, "min_feature_count": 0, "relaxed": True},
        )
    clauses = core.finish()
    check_core(core, settings)
    return reviews, clauses, made


def _table(reviews: Reviews, clauses: np.ndarray, timed: bool) -> pa.Table:
    rows, said = reviews.owner[clauses], reviews.clauses.take(clauses)
    columns = {
        "user": reviews.user_names.take(reviews.user[rows]),
        "item": reviews.item_names.take(reviews.item[rows]),
        "rating": reviews.rating[rows],
        "text": said["text"].cast(pa.string()),
        **{name: said[name] for name in ("feature", "opinion", "polarity")},
    }
    return pa.table(columns | {"time": reviews.time[rows]} if timed else columns)


class Export(NamedTuple):
    """A later export's rows, published or not, as a table of `EXPORT_SCHEMA`; and how they were read."""

    rows: pa.Table
    titles: dict[str, str]
    conventions: Conventions
    outdated: Sequence[State]


def read_export(
    source: Source, conventions: Conventions, suppression: Suppression, held_ratings: np.ndarray | None
) -> Export:
    """`conventions` and `suppression` are a corpus's. Without `held_ratings`, the scale is taken on trust."""
    reading = Sources(as_sources(source), conventions, timed=False, needs_text=False)
    reviews = collect_reviews(reading, False, whole_sentences=None, suppression=suppression)
    if held_ratings is not None and conventions.rating_scale is not None:
        check_same_scale(reviews, held_ratings, conventions.rating_scale)
    settle_scale(reviews)
    reviews.drops.refuse_if_faulty(gaps_allowed=True)
    log.info("%s", reviews.drops.describe(kept_whole=int(reviews.kept.sum())))
    every = np.ones_like(reviews.kept)
    rows = pa.concat_tables(whole_tables(reviews, every))
    return Export(rows, reviews.titles, reviews.conventions, outdated_states(reviews, every))


def read_reviews(
    sources: Source | Sequence[Source], like: Mapping[str, Any], *, items: PathLike | None = None
) -> tuple[pa.Table, dict[str, str]]:
    """Returns the reviews that stand, as a table of `REVIEW_SCHEMA` that is all "train", and the titles.

    `like` is the `info` of the corpus whose conventions the sources follow. `items` is a catalogue.
    """
    reading = Sources(as_sources(sources), Conventions.of(like), timed=False, needs_text=False)
    reviews = with_owners(collect_reviews(reading, False, whole_sentences=None))
    settle_scale(reviews)
    reviews.drops.refuse_if_faulty(gaps_allowed=True)
    reviews = settle(reviews)
    table = pa.concat_tables(whole_tables(reviews, reviews.kept)).select(REVIEW_SCHEMA.names)
    return table, titles_of(reviews, None if items is None else Catalog(items))
