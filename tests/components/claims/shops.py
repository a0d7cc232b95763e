"""Explainers over a few invented reviews. They go by words, so nothing is downloaded."""

import pyarrow as pa

from exrec_jax.components.component import TrainingData
from exrec_jax.config import loading
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.data.corpus.reviews import REVIEW_SCHEMA
from exrec_jax.recommender.explainer import Explainer
from exrec_jax.recommender.recommender import Recommender

# User, item, rating and text.
KETTLES = [
    ("ann", "kettle", 5, "It arrived on Monday. The handle is comfortable and stays cool. Also, the lid is nice."),
    ("bob", "kettle", 5, "The handle is very comfortable to hold. I like the comfortable handle a lot."),
    ("cat", "kettle", 4, "The spout is excellent and pours without a drip. The cord is too short for a kitchen."),
    ("dan", "kettle", 2, "The cord is too short to reach a socket."),
    ("eve", "kettle", 1, "The handle is awful and gets hot."),
    ("fay", "kettle", 5, "The spout is great for pouring into small cups."),
    ("ann", "toaster", 5, "The dial is smooth and easy to read."),
    ("bob", "whisk", 5, "Thanks to the seller for fast shipping!"),
    ("cat", "ladle", 4, ""),
]


def table(rows):
    records = [dict(zip(REVIEW_SCHEMA.names, (*row, float("nan"), "train"), strict=True)) for row in rows]
    return pa.Table.from_pylist(records, REVIEW_SCHEMA)


def config(**settings):
    keys = {f"grounding.{name}": value for name, value in {"encoder": "lexical", **settings}.items()}
    return loading.changed(loading.load_config("small_grounded"), keys)


def data(rows):
    return TrainingData(Corpus({}, {"rating_scale": (1, 5)}, {"kettle": "Steel Kettle"}), table(rows))


def recommender(rows=KETTLES, **settings):
    return Recommender.fit(config(**settings), data(rows))


def explainer(rows=KETTLES, **settings):
    return Explainer(recommender(rows, **settings))
