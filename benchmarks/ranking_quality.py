"""Scores recommendations for a file of reviews, beside popularity and plain EASE.

A tenth of the rows is held out by a checksum of user and item, or with --by-time the latest tenth.

    python -m benchmarks ranking_quality reviews.jsonl.gz
"""

import argparse
import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.measuring import fold_of, timed
from exrec_jax.components.ranking import tuning
from exrec_jax.components.ranking.interactions import Interactions
from exrec_jax.components.ranking.ranker import Ranker
from exrec_jax.data.preparing.preparation import read_reviews
from exrec_jax.data.preparing.ratings import infer_scale
from exrec_jax.evaluation.ranking import score_ranking


def with_splits(reviews: pa.Table, by_time: bool) -> pa.Table:
    if by_time:
        tenth = (pc.rank(reviews["time"]).to_numpy() - 1) * 10 // len(reviews)
        split = np.array(["train"] * 8 + ["validation", "test"])[tenth]
    else:
        pairs = zip(reviews["user"].to_pylist(), reviews["item"].to_pylist(), strict=True)
        split = ["train" if fold_of(user, item) else "test" for user, item in pairs]
    return reviews.drop_columns("split").append_column("split", pa.array(split))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source")
    parser.add_argument("--by-time", action="store_true")


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    reviews = with_splits(read_reviews(arguments.source, {})[0], arguments.by_time)
    ratings = reviews["rating"].to_numpy()
    scale = infer_scale(ratings[~np.isnan(ratings)])
    with timed() as tuned:
        settings = tuning.tune(Interactions.of(reviews, scale))
    with timed() as fitted:
        ranker = Ranker.solve(Interactions.of(reviews, scale), settings)
    with timed() as listed:
        for user in ranker.users:
            ranker.recommend(user, 10)
    result = score_ranking(Interactions.of(reviews, scale), "test", settings)
    return {
        "reviews": len(reviews),
        "users_scored": result.users,
        "settings": dataclasses.asdict(settings),
        "scores": {**result.floors, "ours": result.scores},
        "tuning": tuned,
        "fitting": fitted,
        "cpu_ms_for_a_list": 1000 * listed["cpu_seconds"] / len(ranker.users),
    }
