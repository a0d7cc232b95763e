"""Turns `data.path` into a corpus."""

import logging
import os
import pathlib
import tempfile

from etils import epath

from exrec_jax.config.schema import Config
from exrec_jax.data.corpus import Corpus, is_corpus, open_corpus
from exrec_jax.data.sample import make_sample
from exrec_jax.errors import InputError

_PUBLISHED = {
    "data/tripadvisor": "TripAdvisor",
    "data/amazon_csj": "Amazon Clothing, Shoes and Jewelry",
    "data/amazon_movies": "Amazon Movies and TV",
    "data/yelp": "Yelp",
}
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
    if not path.startswith(("hf:", "tfds:")) and is_corpus(epath.Path(path)):
        return open_corpus(path)
    from exrec_jax.data.preparation import prepare_corpus

    with tempfile.TemporaryDirectory(prefix="exrec-corpus-") as scratch:
        return prepare_corpus(path, os.path.join(scratch, "corpus"), split_index=None if index is None else str(index))
