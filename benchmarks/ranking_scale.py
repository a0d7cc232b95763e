"""Times what a training job does for recommendations, on 1,000,000 synthetic reviews of 100,000 items.

Popularity has a long tail. Each user keeps mostly to one of many categories, and half of a review's words are its
category's. The peak memory includes the table of reviews.

    python benchmarks/ranking_scale.py
"""

import argparse
import contextlib
import tempfile
import time
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from etils import epath

from exrec_jax.components.ranking.ranker import Ranker, fit
from exrec_jax.components.ranking.tuning import tune
from exrec_jax.evaluation.ranking import score_ranking
from exrec_jax.jobs.benchmark.hardware import describe_host, peak_host_bytes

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


@contextlib.contextmanager
def timed(step: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{step}: {wall:.1f} s, {cpu:.1f} CPU s; peak so far {peak_host_bytes() / 1e9:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--items", type=int, default=100_000, help=f"a multiple of {CATEGORY_ITEMS}")
    args = parser.parse_args()
    reviews = made_reviews(args.rows, args.items)
    print(f"{describe_host()}; the table takes {reviews.nbytes / 1e9:.2f} GB", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = epath.Path(scratch)
        with timed("all three"):
            with timed("tune"):
                amounts = tune(reviews, SCALE)
            with timed("score, with floors"):
                result = score_ranking(reviews, SCALE, "test", amounts)
            with timed("fit and save"):
                fit(reviews, SCALE, amounts).save(folder)
        print(f"{result}\nsaved: {sum(file.stat().length for file in folder.iterdir()) / 1e6:.0f} MB")
        ranker = Ranker.load(folder)
    with timed("1,000 lists of ten"):
        for user in ranker.users[:1000]:
            ranker.recommend(user, 10)


if __name__ == "__main__":
    main()
