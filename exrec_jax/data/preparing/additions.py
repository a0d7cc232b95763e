"""Reads further reviews for a corpus that exists, by the same rules as its own, with no clauses and no splits."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from exrec_jax.data.corpus.reviews import REVIEW_SCHEMA
from exrec_jax.data.preparing.conventions import Conventions
from exrec_jax.data.preparing.preparation import sources_of, titles_of
from exrec_jax.data.preparing.reviews import collect_reviews
from exrec_jax.data.preparing.scales import settle_scale
from exrec_jax.data.preparing.splits import TRAIN
from exrec_jax.data.preparing.titles import Catalogue
from exrec_jax.data.preparing.whole import whole_tables, without_repeats
from exrec_jax.data.readers.sources import Source
from exrec_jax.system.storage import PathLike

log = logging.getLogger(__name__)


class Addition(NamedTuple):
    """`withheld` has the `review_key` of each review that the sources mark as not published."""

    reviews: pa.Table
    titles: dict[str, str]
    withheld: set[int]


def read_reviews(
    sources: Source | Sequence[Source], like: Mapping[str, Any], *, items: PathLike | None = None
) -> tuple[pa.Table, dict[str, str]]:
    """Returns a table like `Corpus.reviews`, all of it "train", and the titles.

    `like` is the `info` of the corpus whose conventions the sources follow. `items` is a catalogue.
    """
    return read_addition(sources, Conventions.of(like), None if items is None else Catalogue(items))[:2]


def read_addition(
    sources: Source | Sequence[Source], conventions: Conventions, catalogue: Catalogue | None = None
) -> Addition:
    reading = sources_of(sources, conventions, timed=False, needs_text=False)
    reviews = collect_reviews(reading, conventions, False, whole_sentences=None)
    scale = settle_scale(reviews)
    reviews.drops.refuse_if_faulty(gaps_allowed=True)
    parts = whole_tables(reviews, without_repeats(reviews), np.full(len(reviews.user), TRAIN), scale)
    table = pa.concat_tables([REVIEW_SCHEMA.empty_table(), *parts])
    log.info("%s", reviews.drops.describe(kept_whole=table.num_rows))
    return Addition(table, titles_of(reviews, catalogue), reviews.drops.withheld)
