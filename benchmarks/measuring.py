"""What several benchmarks share: clocks, a check of their flags, and ways to make and split data."""

import argparse
import collections
import contextlib
import os
import subprocess
import sys
import time
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import psutil

from exrec_jax.data.readers.records import read_records
from exrec_jax.jobs.benchmark.hardware import peak_host_bytes
from exrec_jax.text.sentences import split_sentences


def cpu_seconds() -> float:
    """Counts all threads of this process, and those of its children that have ended."""
    return time.process_time() + sum(os.times()[2:4])


@contextlib.contextmanager
def timed() -> Iterator[dict[str, float]]:
    """Yields a dictionary that, after the block, holds its seconds, its CPU seconds and the peak memory so far."""
    cost: dict[str, float] = {}
    wall, cpu = time.perf_counter(), cpu_seconds()
    yield cost
    cost.update(seconds=time.perf_counter() - wall, cpu_seconds=cpu_seconds() - cpu, peak_gb=peak_host_bytes() / 1e9)


def exrec(*flags: Any, **options: Any) -> dict[str, float]:
    """Runs an `exrec` command and returns its cost. The peak memory is that of all its processes together."""
    command, peak = [sys.executable, "-m", "exrec_jax", *map(str, flags)], 0
    with timed() as cost, psutil.Popen(command, stdout=sys.stderr, **options) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return cost | {"peak_gb": peak / 1e9}


def positive(text: str) -> int:
    """The type of a flag that counts something."""
    if int(text) <= 0:
        raise argparse.ArgumentTypeError("must be more than 0")
    return int(text)


def fold_of(user: str, item: str) -> int:
    """Puts a review in one of ten folds, whatever its place in the file."""
    return zlib.crc32(f"{user} {item}".encode()) % 10


def add_subset_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--items", type=positive, help="use only this many items, chosen by a checksum of the ID")
    parser.add_argument(
        "--least-reviews", type=positive, default=1, metavar="N", help="of items with this many reviews"
    )
    parser.add_argument("--most-reviews", type=positive, default=sys.maxsize, metavar="N", help="and no more than this")


def subset(rows: list[dict[str, Any]], arguments: argparse.Namespace) -> list[dict[str, Any]]:
    """Returns all the reviews of the items that `add_subset_flags` chooses."""
    sizes = collections.Counter(row["item"] for row in rows)
    fitting = (item for item, size in sizes.items() if arguments.least_reviews <= size <= arguments.most_reviews)
    chosen = set(sorted(fitting, key=lambda item: zlib.crc32(item.encode()))[: arguments.items])
    return [row for row in rows if row["item"] in chosen]


def amazon_sentences(source: str) -> list[list[str]]:
    """Returns the sentences of each review in an Amazon file of 2014 or 2018."""
    return [list(split_sentences(row["reviewtext"])) for _, row in read_records(source) if row.get("reviewtext")]


def zipf(random: np.random.Generator, choices: int, size: int, exponent: float) -> np.ndarray:
    weights = np.arange(1, choices + 1) ** -exponent
    return random.choice(choices, size, p=weights / weights.sum())
