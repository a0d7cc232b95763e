"""Times what a training job does for recommendations, on 1,000,000 synthetic reviews of 100,000 items.

Popularity has a long tail. Each user keeps mostly to one of many categories, and half of a review's words are its
category's. The peak memory includes the table of reviews.

    python -m benchmarks ranking_scale
"""

import argparse
import tempfile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from etils import epath

from benchmarks.measuring import timed
from exrec_jax.components.ranking.interactions import Interactions
from exrec_jax.components.ranking.ranker import Ranker
from exrec_jax.components.ranking.tuning import tune
from exrec_jax.evaluation.ranking import score_ranking

SCALE = (1.0, 5.0)
VOCABULARY, WORDS, CATEGORY_ITEMS = 50_000, 60, 200


def long_tailed(random: np.random.Generator, choices: int, size: int | tuple[int, int]) -> np.ndarray:
    """Draws from 0 to `choices` by Zipf's law, flattened at the head."""
    return (5 * (1 + choices / 5) ** random.random(size) - 5).astype(np.int64)


def made_reviews(rows: int, items: int) -> pa.Table:
    random = np.random.default_rng(0)
    users, categories = rows // 10, items // CATEGORY_ITEMS
    activity = random.lognormal(0, 1, users)
    user = random.choice(users, rows, p=activity / activity.sum())
    favourite = long_tailed(random, categories, users)
    category = np.where(random.random(rows) < 0.7, favourite[user], long_tailed(random, categories, rows))
    item = category * CATEGORY_ITEMS + long_tailed(random, CATEGORY_ITEMS, rows)
    item[:items] = np.arange(items)
    words = pa.array([f"w{word}" for word in range(VOCABULARY)])
    texts = []
    for part in np.array_split(item // CATEGORY_ITEMS, 100):
        drawn = long_tailed(random, VOCABULARY, (len(part), WORDS))
        drawn[:, ::2] = (drawn[:, ::2] + 97 * part[:, None]) % VOCABULARY
        lists = pa.ListArray.from_arrays(np.arange(len(part) + 1) * WORDS, words.take(drawn.ravel()))
        texts.append(pc.binary_join(lists, " "))
    split = random.choice(["train", "validation", "test"], rows, p=[0.8, 0.1, 0.1])
    split[:items] = "train"
    return pa.table(
        {
            "user": pa.array(user).cast(pa.string()),
            "item": pa.array(item).cast(pa.string()),
            "rating": np.clip(np.round(random.normal(4.2, 0.5, items)[item] + random.normal(0, 1, rows)), *SCALE),
            "text": pa.chunked_array(texts),
            "time": 1.5e9 + random.random(rows) * 1e8,
            "split": split,
        }
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--items", type=int, default=100_000, help=f"a multiple of {CATEGORY_ITEMS}")


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    reviews = made_reviews(arguments.rows, arguments.items)
    figures: dict[str, Any] = {"table_gb": reviews.nbytes / 1e9}
    with tempfile.TemporaryDirectory() as scratch:
        folder = epath.Path(scratch)
        with timed() as figures["all three"]:
            with timed() as figures["tune"]:
                settings = tune(Interactions.of(reviews, SCALE))
            with timed() as figures["score, with floors"]:
                result = score_ranking(Interactions.of(reviews, SCALE), "test", settings)
            with timed() as figures["fit and save"]:
                ranker = Ranker.solve(Interactions.of(reviews, SCALE), settings)
                ranker.save(folder)
        figures["saved_mb"] = sum(file.stat().length for file in folder.glob("*/*")) / 1e6
    with timed() as figures["1,000 lists of ten"]:
        for user in ranker.users[:1000]:
            ranker.recommend(user, 10)
    return figures | {"scores": {**result.floors, "ours": result.scores}}
