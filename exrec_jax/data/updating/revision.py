"""A corpus and a change in, a new corpus out, with its clauses kept true to its whole reviews."""

import collections
import dataclasses
import itertools
import logging
import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.format import Corpus, describe
from exrec_jax.data.corpus.reviews import REVIEW_SCHEMA, ReviewFile
from exrec_jax.data.preparing.catalog import Catalog
from exrec_jax.data.preparing.preparation import Addition
from exrec_jax.data.updating.merging import Review, merge, rows_of, table_of, with_sides, without_withdrawn
from exrec_jax.data.updating.suppression import Suppression, as_ids, describe_unknown, unknown_ids
from exrec_jax.system.errors import InputError
from exrec_jax.text.cleaning import is_quoted_from
from exrec_jax.text.extraction import extract

log = logging.getLogger(__name__)

# What can become of a review, in the order in which it is reported.
OUTCOMES = {
    "added": "added",
    "edited": "replaced by an edit",
    "repeated": "passed over, being held already or older than what is held",
    "suppressed": "passed over, being of a forgotten user or a removed item",
    "withdrawn": "dropped, being no longer published",
    "dropped": "dropped with their user or item",
    "copies": "left without text, being copies of a forgotten user's",
}


class Revision(NamedTuple):
    """`counts` is by `OUTCOMES`. `lost` has the rows that each split had and has no longer."""

    corpus: Corpus
    counts: Counter[str]
    lost: dict[str, pa.Table]


def revise(
    corpus: Corpus,
    additions: Sequence[Addition] = (),
    forget: Sequence[str] = (),
    remove: Sequence[str] = (),
    catalog: Catalog | None = None,
    *,
    only_ids: bool = False,
) -> Revision:
    """The additions are taken in order. What is forgotten or removed stays out of them, and of all later ones.

    `only_ids` says that nothing else was asked, so that it is an error if none of the IDs is known.
    """
    tables = [corpus.reviews.select(REVIEW_SCHEMA.names), *(addition.reviews for addition in additions)]
    everything, ends = pa.concat_tables(tables), itertools.accumulate(map(len, tables), initial=0)
    old, *exports = (list(rows_of(everything, *span)) for span in itertools.pairwise(ends))
    suppression = _suppression(corpus, everything, as_ids(forget), as_ids(remove), only_ids)
    suppression.add_texts(itertools.chain(old, *exports))

    rows = suppression.apply(old)
    counts = Counter(dropped=len(old) - len(rows), copies=sum(row != old[row.position] for row in rows))
    by_time = corpus.info.get("settings", {}).get("split") == "time"
    for export, addition in zip(exports, additions, strict=True):
        added = suppression.apply(export)
        published = without_withdrawn(rows, added, addition.withheld)
        kept, new, edited = merge(published, added)
        counts.update(added=len(new), edited=len(edited), repeated=len(added) - len(new) - len(edited))
        counts.update(suppressed=len(export) - len(added), withdrawn=len(rows) - len(published))
        rows = kept + with_sides(sorted(new + edited), old, by_time)
    if all(row.rating is None for row in rows):
        raise InputError("No review with a rating would be left, so there is no run to make. Drop fewer, or add some.")

    titles = corpus.titles | {item: title for addition in additions for item, title in addition.titles.items()}
    titles |= catalog.titles({row.item for row in rows}) if catalog else {}
    titles = {item: title for item, title in titles.items() if not suppression.holds("item", item)}
    info = corpus.info | suppression.as_info() | {"anonymous": sum(not row.user for row in rows)}
    info.pop("source_hash", None)
    reviews = table_of(rows, everything)
    splits, lost = _splits(corpus, reviews, old, rows)
    revised = Corpus(splits, info, titles, ReviewFile.of([reviews]))
    return Revision(dataclasses.replace(revised, info=describe(revised)), counts, lost)


def _suppression(
    corpus: Corpus, reviews: pa.Table, forget: list[str], remove: list[str], only_ids: bool
) -> Suppression:
    """An unknown ID is suppressed too, since its reviews may yet arrive."""
    suppression, unknown = Suppression(corpus.info), {}
    for side, asked, others in (("user", forget, ()), ("item", remove, corpus.titles)):
        unknown[side] = unknown_ids(side, asked, [*pc.unique(reviews[side]).to_pylist(), *others], suppression)
        suppression.add(side, asked)
    if told := " ".join(describe_unknown(side, ids) for side, ids in unknown.items() if ids):
        if only_ids and sum(map(len, unknown.values())) == len(forget) + len(remove):
            raise InputError(f"{told} That leaves nothing to update. Give the IDs as the reviews have them.")
        log.warning("Warning: %s Any that arrives later is kept out.", told)
    return suppression


def _splits(
    corpus: Corpus, reviews: pa.Table, old: list[Review], rows: list[Review]
) -> tuple[dict[str, pa.Table], dict[str, pa.Table]]:
    """Returns the new splits, and what the old ones lose. `reviews` is the table of `rows`, the old ones first."""
    changed = {row.pair for row in set(old).difference(rows)}
    kept = {split: still_said(table, reviews, changed) for split, table in corpus.splits.items()}
    splits = {split: table.filter(kept[split]) for split, table in corpus.splits.items()}
    added = reviews[sum(row.position < len(old) for row in rows) :]
    splits["train"] = with_clauses_of(added, Corpus(splits, corpus.info))
    return splits, {split: table.filter(~kept[split]) for split, table in corpus.splits.items()}


def still_said(clauses: pa.Table, reviews: pa.Table, changed: Collection[tuple[str, str]]) -> np.ndarray:
    """Marks the clauses that stay. One of a `changed` user and item needs a review with its words and rating."""
    items = pa.array({item for _, item in changed}, pa.string())
    said = collections.defaultdict(list)
    for review in reviews.filter(pc.is_in(reviews["item"], items)).to_pylist():
        said[review["user"], review["item"]].append(review)
    kept = np.ones(len(clauses), bool)
    suspects = np.flatnonzero(pc.is_in(clauses["item"], items))
    for at, clause in zip(suspects, clauses.take(suspects).to_pylist(), strict=True):
        pair = clause["user"], clause["item"]
        # The splits of a source that came split keep a name such as "Guest", which the whole reviews do not.
        pair = pair if pair in changed or pair in said else ("", clause["item"])
        kept[at] = pair not in changed or any(_says(review, clause) for review in said[pair])
    return kept


def _says(review: dict[str, Any], clause: dict[str, Any]) -> bool:
    return review["rating"] == clause["rating"] and is_quoted_from(clause["text"], review["text"])


def with_clauses_of(added: pa.Table, corpus: Corpus) -> pa.Table:
    """The training split, and the best clause of each added review that is fit for it."""
    train = corpus.splits["train"]
    return pa.concat_tables([train, pa.Table.from_pylist(list(_clauses(added, corpus)), train.schema)])


def _clauses(added: pa.Table, corpus: Corpus) -> Iterator[dict[str, Any]]:
    """As in `prepare`, there is one row for a user and an item, and one for a user and a clause."""
    whole_sentences = bool(corpus.info.get("settings", {}).get("keep_sentences"))
    users = pc.unique(added["user"])
    held = [row for table in corpus.splits.values() for row in table.filter(pc.is_in(table["user"], users)).to_pylist()]
    pairs, sayings = ({(row["user"], row[name]) for row in held} for name in ("item", "text"))
    for review in added.filter(pc.equal(added["split"], "train")).to_pylist():
        if review["user"] and math.isfinite(review["rating"]) and (review["user"], review["item"]) not in pairs:
            for clause in extract(review["text"], whole_sentences)[:1]:
                if (review["user"], clause.text) not in sayings:
                    sayings.add((review["user"], clause.text))
                    yield review | clause._asdict()
