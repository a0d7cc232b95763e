"""Compares adding the latest 1% of a file's reviews by `exrec update` with training on them all.

Each command is a process of its own, so its start counts. The first training begins with an empty cache, and the
second finds there the vector of nearly every sentence.

    python benchmarks/update_cost.py reviews.jsonl.gz
"""

import argparse
import os
import pathlib
import subprocess
import sys
import tempfile
import time

import pyarrow.parquet as pq

from exrec_jax.data.preparing.additions import read_reviews
from exrec_jax.jobs.benchmark.hardware import describe_host


def measure(step: str, folder: pathlib.Path, command: str) -> float:
    """Runs an `exrec` command in `folder`, prints what it cost, and returns its CPU seconds."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "exrec_jax", *command.split()],
            cwd=folder,
            env=os.environ | {"EXREC_CACHE": str(folder / "cache")},
            stdout=log,
            stderr=log,
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"exrec {command} failed:\n{log.read()}")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{step}: {wall:.1f} s, {cpu:.1f} CPU s, {peak / 1e9:.2f} GB", flush=True)
    return cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source")
    reviews = read_reviews(parser.parse_args().source, {})[0].drop_columns("split").sort_by("time")
    held = len(reviews) * 100 // 101
    print(f"{describe_host()}; {held:,} reviews and {len(reviews) - held:,} more", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(scratch)
        for name, rows in {"old": reviews[:held], "new": reviews[held:], "all": reviews}.items():
            pq.write_table(rows, folder / f"{name}.parquet")
        train = "train --config small_grounded"
        first = measure("train", folder, f"{train} --data old.parquet --workdir old")
        update = measure("update", folder, "update old --out updated --add new.parquet")
        second = measure("train again, with the cache", folder, f"{train} --data all.parquet --workdir all")
    print(f"The update's share of CPU time: {update / first:.0%} of the first, {update / second:.0%} of the second")


if __name__ == "__main__":
    main()
