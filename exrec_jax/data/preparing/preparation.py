"""Reviews and events in, corpus out; and further reviews for a corpus that exists, read by the same rules."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from exrec_jax.data.corpus.events import names_in
from exrec_jax.data.corpus.format import DETAILS, SCHEMA, SPLITS, Corpus, check_destination, describe, write_corpus
from exrec_jax.data.corpus.products import by_product
from exrec_jax.data.corpus.reviews import IDENTIFIED_SCHEMA, REVIEW_SCHEMA, ReviewFile
from exrec_jax.data.preparing.catalog import Catalog
from exrec_jax.data.preparing.collector import collect_reviews
from exrec_jax.data.preparing.event_exports import EventReader
from exrec_jax.data.preparing.event_ledger import EventLedger, warn_if_apart
from exrec_jax.data.preparing.event_splits import check_dated, last_sides, with_events_split
from exrec_jax.data.preparing.ledger import outdated_states, settle
from exrec_jax.data.preparing.moderation import parse_keep
from exrec_jax.data.preparing.people import with_accounts, with_owners
from exrec_jax.data.preparing.ratings import check_same_scale, settle_given_scale, settle_scale
from exrec_jax.data.preparing.reviews import TRAIN, UNSPLIT, Reviews, State, outline, refuse_if_empty, whole_tables
from exrec_jax.data.preparing.selection import Settings, check_core, select_all, select_core
from exrec_jax.data.preparing.splits import keep_splits, sides_of
from exrec_jax.data.preparing.suppression import Suppression
from exrec_jax.data.preparing.variants import groups_shown_by, regrouped
from exrec_jax.data.readers.columns import parse_columns
from exrec_jax.data.readers.errors import NeedsPrepareOption
from exrec_jax.data.readers.event_tables import EVENT_ROLES
from exrec_jax.data.readers.files import source_hash
from exrec_jax.data.readers.nete import Indexes, find_indexes
from exrec_jax.data.readers.sources import Conventions, Source, Sources, as_sources, source_name
from exrec_jax.data.readers.typed_tables import Frame
from exrec_jax.system.errors import InputError
from exrec_jax.system.storage import PathLike

log = logging.getLogger(__name__)

_NO_CLAUSES = SCHEMA.append(pa.field("polarity", pa.int8())).empty_table()
_NO_REVIEWS = {"sources": [], "rating_scale": [0.0, 1.0], "unrated": True, "rows_read": 0}


def prepare_corpus(
    sources: Source | Sequence[Source] | None,
    out: PathLike,
    *,
    events: Source | Sequence[Source] | None = None,
    event_columns: str | Mapping[str, str | int] | None = None,
    event_keep: str | Sequence[str] | Mapping[str, Any] | None = None,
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
    """Turns reviews, events or both into a corpus, writes it to the folder `out` and returns it.

    A source that is already split keeps its rows, text and splits. Raises `InputError`, and leaves `out` as it was,
    if no corpus can be made.

    Args:
        sources: Files, archives, folders, `hf:NAME_OR_FOLDER`, `tfds:NAME_OR_FOLDER`, or pandas, Polars or Arrow
            tables. None, if there are only events.
        out: A new or empty folder, or a corpus to replace.
        events: Orders, clicks and the like, in the same forms: a user, an item, and optionally a time and a kind.
        event_columns: As `columns`, for the events. Where there are no reviews, `columns` will do.
        event_keep: As `keep`, for the events. Where there are no reviews, `keep` will do.
        columns: Columns by role, where the usual names do not find them: `{"text": "Body"}` or `"text=Body"`.
        keep: Keeps only the rows so marked, here and in later updates: `{"status_id": 1}` or `"status_id=1"`.
        min_reviews: The fewest rows that a user or an item may have. With 0, no source is refused as too sparse.
        min_feature_count: The fewest rows that a feature may have.
        split: `random`, with every user and item in training; `time`; or `last`, each user's last two items.
        split_index: A folder of index files, or its name inside a NETE folder, where the default is `1`.
        seed: Seeds the random split.
        resplit: Treats a source that is already split as if it were not.
        keep_sentences: Keeps a whole sentence from each review, with or without a feature. For any language.
        rating_scale: The lowest and highest rating, where they should not be inferred.
        encoding: The encoding of text files, where it should not be detected.
        date_format: A `strptime` pattern, where the dates' spelling should not be detected.
        items: A catalogue: a table of item IDs, with titles, descriptions, categories or groups.
    """
    settings = Settings(min_reviews, min_feature_count, split, seed, keep_sentences)
    sources, events = _listed(sources), _listed(events)
    if not sources:
        columns, keep, event_columns, event_keep = None, None, event_columns or columns, event_keep or keep
    conventions = Conventions(parse_columns(columns), encoding, date_format, rating_scale, parse_keep(keep))
    of_events = Conventions(
        parse_columns(event_columns, EVENT_ROLES), encoding, date_format, keep=parse_keep(event_keep)
    )
    if not events and (of_events.columns or of_events.keep) and sources:
        raise InputError("--event-columns and --event-keep say how to read events; give some with --events.")
    check_destination(out)
    sparse = min_reviews == 0 or "" in map(conventions.columns.get, ("user", "rating", "text")) or bool(events)
    corpus = make_corpus(
        sources,
        settings,
        conventions,
        events=events,
        event_conventions=of_events,
        split_index=split_index,
        resplit=resplit,
        items=items,
        sparse=sparse,
    )
    write_corpus(corpus, out)
    return corpus


def _listed(sources: Source | Sequence[Source] | None) -> list[str | Frame]:
    return [] if sources is None or (isinstance(sources, list | tuple) and not sources) else as_sources(sources)


def make_corpus(
    sources: Source | Sequence[Source] | None,
    settings: Settings,
    conventions: Conventions,
    *,
    events: Source | Sequence[Source] | None = None,
    event_conventions: Conventions | None = None,
    split_index: PathLike | int | None = None,
    resplit: bool = False,
    items: PathLike | None = None,
    sparse: bool = False,
) -> Corpus:
    """With `sparse`, the limits are lifted where they would leave too little, and the splits may be empty."""
    sources, events = _listed(sources), _listed(events)
    if not sources and not events:
        raise InputError("No source was given. Name a file or folder of reviews, or one of orders with --events.")
    if resplit and split_index is not None:
        raise InputError("--resplit ignores index files and --split-index names some. Give only one of them.")
    catalog, corpus = None if items is None else Catalog(items), _empty_corpus(settings)
    reading = Sources(sources, conventions, settings.split == "time", not sparse, settings.split == "last")
    indexes = None if resplit else find_indexes(reading.lone_path, split_index)
    reviews = _collected(reading, indexes or not resplit, settings, sparse) if sources else None
    # Copies on several variants may share an ID, and then only one of them stands.
    said = published = outline(reviews) if reviews else IDENTIFIED_SCHEMA.empty_table()
    reader = EventReader(event_conventions or Conventions(), [said], catalog, needs_dates=settings.split != "random")
    suppression, shared = (reviews.suppression, reviews.conventions.shared_ids) if reviews else (None, ())
    ledger = EventLedger(events, reader, suppression, shared)
    if reviews:
        reviews = _settled(with_accounts(reviews, ledger.accounts(reviews.address)), sparse)
        said = outline(reviews)
    corpus = dataclasses.replace(corpus, events=ledger.enter(said)[0], info=corpus.info | ledger.as_info())
    if events and not len(corpus.events):
        raise ledger.none_left()
    corpus = described(corpus, [reviews] if reviews else [], published, said, catalog)
    if reviews:
        corpus, said = _with_reviews(corpus, reviews, settings, indexes, sparse)
        corpus.info["sources"] = list(map(source_name, reading.names))
        # Index files may lie outside the source.
        if indexes is None and (hashed := source_hash(reading.names)):
            corpus.info["source_hash"] = hashed
    if events:
        corpus = with_events_split(corpus, said, split_of_events(corpus, said, settings.split, resplit), settings.seed)
    return dataclasses.replace(corpus, info=describe(corpus) | {"catalog": catalog is not None})


def _empty_corpus(settings: Settings) -> Corpus:
    return Corpus(dict.fromkeys(SPLITS, _NO_CLAUSES), {**_NO_REVIEWS, "settings": dataclasses.asdict(settings)})


def _collected(reading: Sources, splits: Indexes | bool, settings: Settings, sparse: bool) -> Reviews:
    reviews = with_owners(collect_reviews(reading, splits, whole_sentences=settings.keep_sentences))
    refuse_if_empty(reviews)
    reviews.drops.refuse_if_faulty(gaps_allowed=sparse)
    if settings.split != "random" and (reviews.split != UNSPLIT).any():
        raise _already_split(settings.split)
    return reviews


def _settled(reviews: Reviews, sparse: bool) -> Reviews:
    """A source that is already split keeps every row."""
    if (reviews.split != UNSPLIT).any():
        return reviews
    conventions = dataclasses.replace(reviews.conventions, rating_scale=settle_scale(reviews))
    reviews.drops.refuse_if_faulty(gaps_allowed=sparse)
    reviews = settle(dataclasses.replace(reviews, conventions=conventions))
    refuse_if_empty(reviews)
    return reviews


def _already_split(split: str) -> NeedsPrepareOption:
    how = "by time" if split == "time" else "by each user's last items"
    return NeedsPrepareOption(f"The source is already split. Add --resplit to split it {how} instead.", "--resplit")


def _with_reviews(
    corpus: Corpus, reviews: Reviews, settings: Settings, indexes: Indexes | None, sparse: bool
) -> tuple[Corpus, pa.Table]:
    """Also returns their outline."""
    if (reviews.split == UNSPLIT).all():
        if settings.split == "last":
            both = [by_product(table, corpus.products) for table in (outline(reviews), corpus.events)]
            reviews.split[:], reviews.split[reviews.kept] = TRAIN, last_sides(both)[0]
        reviews, clauses, made = _split_afresh(reviews, settings, sparse)
        scale = reviews.conventions.rating_scale
        assert scale is not None
    else:
        clauses, made = keep_splits(reviews, indexes, settings.seed), {"split": "given"}
        scale = settle_given_scale(reviews, reviews.owner[clauses[TRAIN]])
        # Every row stays, so an ID that comes again is given up for a derived one.
        reviews.review[np.delete(np.arange(len(reviews.review)), np.unique(reviews.review, return_index=True)[1])] = ""
    rows, timed = [reviews.owner[chosen] for chosen in clauses], settings.split == "time"
    tables = {name: _table(reviews, chosen, timed) for name, chosen in zip(SPLITS, clauses, strict=True)}
    reviews.rating[(reviews.rating < scale[0]) | (reviews.rating > scale[1])] = np.nan
    sides = reviews.split if settings.split == "last" else sides_of(reviews, rows, by_time=timed)
    whole, drops = ReviewFile.of(whole_tables(reviews, reviews.kept, sides)), reviews.drops
    info = {
        **{key: value for key, value in corpus.info.items() if key not in _NO_REVIEWS},
        "settings": made,
        **dataclasses.replace(reviews.conventions, rating_scale=scale).as_info(),
        "rows_read": drops.read,
        "dropped": dict(+drops.dropped),
        "first_dropped_lines": {reason: [line for _, line in lines] for reason, lines in drops.first_lines.items()},
        "anonymous": int((reviews.anonymous & reviews.kept).sum()),
        **reviews.suppression.as_info(),
    }
    log.info("%s", drops.describe(kept_whole=len(whole)))
    return dataclasses.replace(corpus, splits=tables, info=info, whole=whole), outline(reviews, sides)


def split_of_events(corpus: Corpus, reviews: pa.Table, split: str, resplit: bool) -> str:
    """Checks a corpus's first events. Returns `split`, if they can be split so, or "given"."""
    events = corpus.events
    for side in ("user", "item") if len(reviews) else ():
        warn_if_apart(side, *(by_product(table, corpus.products) for table in (events, reviews)))
    # A column named `split` may as well say who was in an experiment's test group.
    if not resplit and {"train", "test"} <= names_in("split", events):
        if split != "random":
            raise _already_split(split)
        return "given"
    if split == "time":
        check_dated(events)
    return split


def described(
    corpus: Corpus,
    exports: Sequence["Reviews | Export"],
    published: pa.Table,
    reviews: pa.Table,
    catalog: Catalog | None,
) -> Corpus:
    """Adds what the exports and the catalogue say of the items. A catalogue outranks exports, even later ones.

    `published` has every row that was read, and `reviews` those that stand.
    """
    exported = {item: title for export in exports for item, title in export.titles.items()}
    titles = corpus.titles | exported | (corpus.titles if corpus.info.get("catalog", True) else {})
    listed = catalog.describe(names_in("item", reviews), names_in("item", corpus.events)) if catalog else {}
    titles |= listed.get("title", {})
    details = {name: corpus.details.get(name, {}) | listed.get(name, {}) for name in DETAILS}
    ignored = any(export.conventions.columns.get("group") == "" for export in exports)
    ignored |= corpus.info.get("reading", {}).get("columns", {}).get("group") == ""
    held = corpus.details.get("group", {})
    sources = [{} if ignored else groups_shown_by(published, titles), *(export.groups for export in exports), held]
    details["group"] = regrouped(*sources, listed.get("group", {}), first=held)
    return dataclasses.replace(corpus, titles=titles, details=details)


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
    groups: dict[str, str]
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
    scale = settle_scale(reviews)
    reviews.drops.refuse_if_faulty(gaps_allowed=True)
    log.info("%s", reviews.drops.describe(kept_whole=int(reviews.kept.sum())))
    every = np.ones_like(reviews.kept)
    rows = pa.concat_tables(whole_tables(reviews, every))
    found = dataclasses.replace(reviews.conventions, rating_scale=scale)
    return Export(rows, reviews.titles, reviews.groups, found, outdated_states(reviews, every))


def read_reviews(sources: Source | Sequence[Source], like: Mapping[str, Any]) -> tuple[pa.Table, dict[str, str]]:
    """Returns the reviews that stand, as a table of `REVIEW_SCHEMA` that is all "train", and the titles.

    `like` is the `info` of the corpus whose conventions the sources follow.
    """
    reading = Sources(as_sources(sources), Conventions.of(like), timed=False, needs_text=False)
    reviews = with_owners(collect_reviews(reading, False, whole_sentences=None))
    settle_scale(reviews)
    reviews.drops.refuse_if_faulty(gaps_allowed=True)
    reviews = settle(reviews)
    table = pa.concat_tables(whole_tables(reviews, reviews.kept)).select(REVIEW_SCHEMA.names)
    return table, reviews.titles
