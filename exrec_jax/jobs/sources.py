"""Turns `data.path` into a corpus."""

import logging
import os
import pathlib
import re
import shlex
import tempfile

import numpy as np

from exrec_jax.config.schema import Config
from exrec_jax.corpus.format import Corpus, is_corpus, open_corpus
from exrec_jax.corpus.sample import make_sample
from exrec_jax.errors import InputError

_PUBLISHED = {
    "data/tripadvisor": "TripAdvisor",
    "data/amazon_csj": "Amazon Clothing, Shoes and Jewelry",
    "data/amazon_movies": "Amazon Movies and TV",
    "data/yelp": "Yelp",
}
_PREPARE_FLAG = re.compile(r"(?<!\S)--(columns|encoding|keep-sentences|min-|rating-scale|resplit|seed|split)")
_log = logging.getLogger(__name__)


def load_corpus(config: Config) -> Corpus:
    path, index = config.data.path, config.data.split_index
    if path in _PUBLISHED and not (os.path.isdir(path) and os.listdir(path)):
        raise InputError(
            f"This config trains on the {_PUBLISHED[path]} set, which is not at {pathlib.Path(path).absolute()}. "
            "Download it through the links in the README of https://github.com/lileipisces/PETER, and put "
            f"reviews.pickle and the folders 1 to 5 in {path}/, or pass its folder with --data. Meanwhile, try "
            f"`exrec train --config small_{config.model.name}`, which uses a built-in synthetic sample."
        )
    if index is not None and (path is None or is_corpus(path)):
        raise InputError("data.split_index chooses among a NETE folder's splits; this data has one. Leave it unset.")
    if path is None:
        _log.info("Using the built-in sample of synthetic hotel reviews. Pass --data for your own.")
        return make_sample()[0]
    if is_corpus(path):
        return _with_ratings(open_corpus(path), path)
    return _prepared(path, None if index is None else str(index))


def _with_ratings(corpus: Corpus, path: str) -> Corpus:
    """A gap would otherwise show as a NaN loss, for which the advice is a lower rate. Test rows may have gaps."""
    for split in ("train", "validation"):
        if len(gaps := np.flatnonzero(~np.isfinite(corpus.splits[split]["rating"].to_numpy()))):
            raise InputError(
                f"Row {gaps[0] + 1} of {split}.parquet in {path} has no rating. Give it one, or remove the row."
            )
    return corpus


def _prepared(path: str, split_index: str | None) -> Corpus:
    from exrec_jax.preparing.preparation import prepare_corpus

    with tempfile.TemporaryDirectory(prefix="exrec-corpus-") as scratch:
        try:
            return prepare_corpus(path, os.path.join(scratch, "corpus"), split_index=split_index)
        except InputError as error:
            if not _PREPARE_FLAG.search(str(error)):
                raise
            raise InputError(
                f"{error}\nThese flags belong to `exrec prepare`. Run `exrec prepare {shlex.quote(path)} --out CORPUS` "
                "with those that you need, then train with --data CORPUS."
            ) from error
