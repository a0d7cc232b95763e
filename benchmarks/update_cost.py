"""Compares adding a file's latest reviews by `exrec update` with training on them all.

Each command is a process of its own, so its start counts. The first training begins with an empty cache, and the
second finds there nearly every sentence read.

    python -m benchmarks update_cost reviews.jsonl.gz
"""

import argparse
import functools
import os
import pathlib
import tempfile
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import add_subset_flags, exrec, positive, subset
from exrec_jax.data.preparing.preparation import read_reviews


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source")
    parser.add_argument("--add", type=positive, default=10, metavar="N", help="how many reviews the update adds")
    add_subset_flags(parser)


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    reviews = read_reviews(arguments.source, {})[0].drop_columns("split").sort_by("time")
    reviews = pa.Table.from_pylist(subset(reviews.to_pylist(), arguments), reviews.schema)
    held = len(reviews) - arguments.add
    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(scratch)
        for name, rows in {"old": reviews[:held], "new": reviews[held:], "all": reviews}.items():
            pq.write_table(rows, folder / f"{name}.parquet")
        run = functools.partial(exrec, env=os.environ | {"EXREC_CACHE": str(folder / "cache")})
        train = functools.partial(run, "train", "--config", "small_grounded")
        first = train("--data", folder / "old.parquet", "--workdir", folder / "old")
        update = run("update", folder / "old", "--out", folder / "updated", "--add", folder / "new.parquet")
        second = train("--data", folder / "all.parquet", "--workdir", folder / "all")
    return {
        "reviews": {"old": held, "new": len(reviews) - held},
        "train": first,
        "update": update,
        "train_again": second,
        "update_share_of_cpu_seconds": [update["cpu_seconds"] / cost["cpu_seconds"] for cost in (first, second)],
    }
