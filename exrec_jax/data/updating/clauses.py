"""Keeps a corpus's three splits of clauses true to its whole reviews."""

import collections
import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.format import Corpus
from exrec_jax.text.cleaning import is_quoted_from
from exrec_jax.text.extraction import extract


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
