"""Takes ten million made-up orders, by a million users of 100,000 items, from a CSV file to lists over HTTP.

Popularity has a long tail, and each user keeps mostly to one of many categories.

    python -m benchmarks ranking_scale
"""

import argparse
import concurrent.futures
import json
import pathlib
import re
import subprocess
import sys
import tempfile
import time
from typing import Any

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

from benchmarks.measuring import exrec, positive, timed

CATEGORY_ITEMS, LISTS = 200, 500


def long_tailed(random: np.random.Generator, choices: int, size: int) -> np.ndarray:
    """Draws from 0 to `choices` by Zipf's law, flattened at the head."""
    return (5 * (1 + choices / 5) ** random.random(size) - 5).astype(np.int64)


def write_orders(path: pathlib.Path, rows: int, items: int) -> None:
    random = np.random.default_rng(0)
    users, categories = rows // 10, items // CATEGORY_ITEMS
    activity = random.lognormal(0, 1, users)
    user = random.choice(users, rows, p=activity / activity.sum())
    user[-users:] = np.arange(users)
    favourite = long_tailed(random, categories, users)
    category = np.where(random.random(rows) < 0.7, favourite[user], long_tailed(random, categories, rows))
    item = category * CATEGORY_ITEMS + long_tailed(random, CATEGORY_ITEMS, rows)
    item[:items] = np.arange(items)
    times = pa.array(random.integers(1_500_000_000, 1_600_000_000, rows), pa.timestamp("s"))
    pyarrow.csv.write_csv(pa.table({"customer_id": user, "product_id": item, "created_at": times}), path)


def serve(run: pathlib.Path, users: int) -> dict[str, Any]:
    command = [sys.executable, "-m", "exrec_jax", "serve", str(run), "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            with timed() as start:
                address = next(found[0] for line in server.stdout if (found := re.search(r"http://[\d.:]+", line)))
            waits = []
            with httpx.Client(base_url=address, trust_env=False) as client:
                for user in np.random.default_rng(1).choice(users, LISTS):
                    before = time.perf_counter()
                    client.post("/v1/recommend", json={"user": str(user), "k": 10}).raise_for_status()
                    waits.append(1000 * (time.perf_counter() - before))
            times = {"median_ms": np.median(waits), "p95_ms": np.quantile(waits, 0.95)}
            return {"seconds_to_start": start["seconds"], "gb": server.memory_info().rss / 1e9, **times}
        finally:
            server.terminate()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=positive, default=10_000_000)
    parser.add_argument("--items", type=positive, default=100_000, help=f"a multiple of {CATEGORY_ITEMS}")


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        orders, corpus, run = (pathlib.Path(scratch, name) for name in ("orders.csv", "corpus", "run"))
        with concurrent.futures.ProcessPoolExecutor(1) as pool:
            pool.submit(write_orders, orders, arguments.rows, arguments.items).result()
        figures = {
            "prepare": exrec("prepare", "--events", orders, "--out", corpus),
            "train": exrec("train", "--config", "small_grounded", "--data", corpus, "--workdir", run),
            "serve": serve(run, arguments.rows // 10),
        }
        scored = json.loads((run / "eval/test/scores.json").read_text())
    return figures | {"scores": scored["scores"], "floors": scored["floors"], "ranking": scored["ranking"]}
