"""Scores recommendations for a file of reviews, beside popularity and plain EASE.

A tenth of the rows is held out by a checksum of user and item, or with --by-time the latest tenth. With --new-items
a tenth of the items is held out whole, and ranked among themselves. Their reviews' words stand in for descriptions.

    python -m benchmarks ranking_quality reviews.jsonl.gz
"""

import argparse
import dataclasses
import zlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.measuring import fold_of, timed
from exrec_jax.components.ranking import tuning
from exrec_jax.components.ranking.holdout import LENGTH, Holdout, ndcg
from exrec_jax.components.ranking.interactions import Interactions
from exrec_jax.components.ranking.ranker import Ranker
from exrec_jax.components.ranking.signals import Signals
from exrec_jax.data.corpus.format import CATALOGUE_SCHEMA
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


def new_items(reviews: pa.Table, scale: tuple[float, float]) -> dict[str, Any]:
    """A description has no word of a user who is scored: those are half of the users, and the others describe."""
    new, scored = (
        np.array([zlib.crc32(name.encode()) % parts == 0 for name in reviews[side].to_pylist()])
        for side, parts in (("item", 10), ("user", 2))
    )
    texts = reviews.filter(new & ~scored).group_by("item").aggregate([("text", "list")]).to_pydict()
    entries = [{"item": item, "description": " ".join(own)} for item, own in zip(*texts.values(), strict=True)]
    split = pa.array(np.where(new, "test", "train"))
    reviews = reviews.drop_columns("split").append_column("split", split).filter(~new | scored)
    rows = Interactions.of(reviews, scale, catalogue=pa.Table.from_pylist(entries, CATALOGUE_SCHEMA))
    signals = Signals(rows.take(~rows.in_split("test")).distinct())
    holdout = Holdout.of(signals, rows.take(rows.in_split("test")).distinct())
    holdout = dataclasses.replace(holdout, offered=signals.counts == 0)
    items, random = np.flatnonzero(holdout.offered), np.random.default_rng(0)
    shuffled = random.permuted(np.tile(items, (100, len(holdout.users), 1)), axis=-1)[..., :LENGTH]
    return {
        "items": len(items),
        "users_scored": len(holdout.users),
        "ndcg10": holdout.ndcg(signals.model(tuning.tune(rows))).mean(),
        "in a random order": np.mean([ndcg(lists, holdout.liked[holdout.users]) for lists in shuffled]),
    }


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source")
    parser.add_argument("--by-time", action="store_true")
    parser.add_argument("--new-items", action="store_true")


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    reviews = with_splits(read_reviews(arguments.source, {})[0], arguments.by_time)
    ratings = reviews["rating"].to_numpy()
    scale = infer_scale(ratings[~np.isnan(ratings)])
    if arguments.new_items:
        return new_items(reviews, scale)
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
        "settings": settings.summary(),
        "scores": {**result.floors, "ours": result.scores},
        "tuning": tuned,
        "fitting": fitted,
        "cpu_ms_for_a_list": 1000 * listed["cpu_seconds"] / len(ranker.users),
    }
