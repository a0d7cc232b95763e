"""Scores recommendations for a file of reviews, beside popularity and plain EASE.

A tenth of the rows is held out by a checksum of user and item, or with --by-time the latest tenth.

    python benchmarks/ranking_quality.py reviews.jsonl.gz
"""

import argparse
import dataclasses
import time
import zlib
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.components.ranking import signals, tuning
from exrec_jax.components.ranking.ranker import fit
from exrec_jax.data.preparing.additions import read_reviews
from exrec_jax.data.preparing.scales import infer_scale
from exrec_jax.evaluation.ranking import score_ranking


def with_splits(reviews: pa.Table, by_time: bool) -> pa.Table:
    if by_time:
        tenth = (pc.rank(reviews["time"]).to_numpy() - 1) * 10 // len(reviews)
        split = np.array(["train"] * 8 + ["validation", "test"])[tenth]
    else:
        pairs = zip(reviews["user"].to_pylist(), reviews["item"].to_pylist(), strict=True)
        split = ["train" if zlib.crc32(f"{user} {item}".encode()) % 10 else "test" for user, item in pairs]
    return reviews.drop_columns("split").append_column("split", pa.array(split))


def line(name: str, scores: dict[str, float]) -> str:
    return f"{name:24}" + "".join(f"  {metric} {value:.4f}" for metric, value in scores.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("--by-time", action="store_true")
    args = parser.parse_args()
    reviews = with_splits(read_reviews(args.source, {})[0], args.by_time)
    ratings = reviews["rating"].to_numpy()
    scale = infer_scale(ratings[~np.isnan(ratings)])

    start = time.process_time()
    amounts = tuning.tune(reviews, scale)
    tuned = time.process_time()
    ranker = fit(reviews, scale, amounts)
    fitted = time.process_time()
    for user in ranker.users:
        ranker.recommend(user, 10)
    each = (time.process_time() - fitted) / len(ranker.users)
    print(f"CPU time: tuning {tuned - start:.1f} s, fitting {fitted - tuned:.1f} s, a list {each * 1000:.2f} ms")

    result = score_ranking(reviews, scale, "test", amounts)
    print(f"{len(reviews)} reviews, {result.users} users scored, with {dataclasses.asdict(amounts)}")
    with mock.patch.object(signals, "DENSE_ITEMS", 0):
        factored = score_ranking(reviews, scale, "test", amounts)
    for name, scores in {**result.floors, "ours": result.scores, "ours, factored weights": factored.scores}.items():
        print(line(name, scores))


if __name__ == "__main__":
    main()
