"""Turns `data.path` and `data.events` into a corpus."""

import logging
import os
import pathlib
import shlex
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from exrec_jax.config.schema import Config
from exrec_jax.data.corpus.format import Corpus, is_corpus, open_corpus
from exrec_jax.data.corpus.sample import make_sample
from exrec_jax.data.readers.errors import NeedsPrepareOption
from exrec_jax.data.readers.typed_tables import Frame
from exrec_jax.system.errors import InputError

_PUBLISHED = {
    "data/tripadvisor": "TripAdvisor",
    "data/amazon_csj": "Amazon Clothing, Shoes and Jewelry",
    "data/amazon_movies": "Amazon Movies and TV",
    "data/yelp": "Yelp",
}
_log = logging.getLogger(__name__)


def load_corpus(config: Config, table: Frame | None = None) -> Corpus:
    """Prepares `table`, or else opens or prepares `data.path`, with any `data.events`."""
    # Claims are learnt from whole reviews, and need neither a k-core nor any row in the splits.
    sparse = config.network is None or config.planned
    path, index, events = config.data.path, config.data.split_index, config.data.events
    if path in _PUBLISHED and not (os.path.isdir(path) and os.listdir(path)):
        raise InputError(
            f"This config trains on the {_PUBLISHED[path]} set, which is not at {pathlib.Path(path).absolute()}. "
            "Download it through the links in the README of https://github.com/lileipisces/PETER, and put "
            f"reviews.pickle and the folders 1 to 5 in {path}/, or pass its folder with --data. Meanwhile, try "
            f"`exrec train --config small_{config.model_name}`, which uses a built-in synthetic sample."
        )
    if index is not None and (path is None or is_corpus(path)):
        raise InputError("data.split_index chooses among a NETE folder's splits; this data has one. Leave it unset.")
    if path is None and events and config.network:
        raise InputError("This model learns from reviews. Give some with --data, or train `--config small_grounded`.")
    if path is None and not events:
        _log.info("Using the built-in sample of synthetic hotel reviews. Pass --data for your own.")
        return make_sample()[0]
    if table is None and path and is_corpus(path):
        corpus = open_corpus(path)
        if not corpus.info.get("unrated"):
            _check_ratings(corpus, path)
        if not sparse:
            _check_fit_for_a_generator(corpus, path)
        return _with_events(corpus, events) if events else corpus
    return _prepared(path if table is None else table, events, None if index is None else str(index), sparse)


def _check_ratings(corpus: Corpus, path: str) -> None:
    """A gap would otherwise show as a NaN loss, for which the advice is a lower rate. Test rows may have gaps."""
    for split in ("train", "validation"):
        if len(gaps := np.flatnonzero(~np.isfinite(corpus.splits[split]["rating"].to_numpy()))):
            raise InputError(
                f"Row {gaps[0] + 1} of {split}.parquet in {path} has no rating. Give it one, or remove the row."
            )


def _check_fit_for_a_generator(corpus: Corpus, path: str) -> None:
    empty = [split for split, table in corpus.splits.items() if not table.num_rows]
    unrated = corpus.info.get("unrated")
    if empty or unrated or not pc.any(pc.not_equal(corpus.splits["train"]["text"], "")).as_py():
        lacking = " or ".join(empty) + " rows" if empty else "ratings" if unrated else "text"
        raise InputError(
            f"The corpus {path} has no {lacking}, which this model needs. "
            "Prepare it from more reviews, or train `--config small_grounded`, which does without."
        )


def _with_events(corpus: Corpus, events: Sequence[str]) -> Corpus:
    from exrec_jax.data.updating.revision import revise

    try:
        return revise(corpus, events=events).corpus
    except NeedsPrepareOption as error:
        raise InputError(f"{error}\nThese flags belong to `exrec prepare`. Give it the reviews and events.") from error


def _prepared(source: str | Frame | None, events: Sequence[str], split_index: str | None, sparse: bool) -> Corpus:
    from exrec_jax.data.preparing.preparation import make_corpus
    from exrec_jax.data.preparing.selection import Settings
    from exrec_jax.data.readers.sources import Conventions

    try:
        return make_corpus(source, Settings(), Conventions(), events=events, split_index=split_index, sparse=sparse)
    except NeedsPrepareOption as error:
        if isinstance(source, Frame):
            cure = "These flags are keywords of prepare_corpus(table, CORPUS). Call it, then train with data=CORPUS."
            raise InputError(f"{error}\n{cure}") from error
        given = shlex.join([*filter(None, [source]), *["--events"] * bool(events), *events])
        raise InputError(
            f"{error}\nThese flags belong to `exrec prepare`. Run `exrec prepare {given} --out CORPUS"
            f"{' --min-reviews 0' * sparse}` with those that you need, then train with --data CORPUS."
        ) from error
