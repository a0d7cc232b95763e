"""Times `exrec prepare` on growing numbers of reviews, and measures the memory of all its processes together.

    python benchmarks/prepare_speed.py reviews_Musical_Instruments_5.json.gz --rows 100000 1000000

Each review is as many sentences as one review of the given Amazon file has, drawn at random from the whole file, so
lengths are realistic and hardly any two are alike. There is a user for every 8 reviews and an item for every 20.
"""

import argparse
import contextlib
import gzip
import json
import os
import pathlib
import random
import re
import subprocess
import sys
import tempfile
import time

import psutil

from exrec_jax.data.readers.records import read_records


def write_reviews(source: str, rows: int, path: pathlib.Path) -> float:
    """Returns the mean number of words in a review."""
    reviews = [
        re.split(r"(?<=[.!?])\s+", row["reviewtext"]) for _, row in read_records(source) if row.get("reviewtext")
    ]
    sentences = [sentence for review in reviews for sentence in review]
    draw, words = random.Random(0), 0
    with gzip.open(path, "wt", encoding="utf-8", compresslevel=1) as file:
        for _ in range(rows):
            text = " ".join(draw.choices(sentences, k=len(draw.choice(reviews))))
            words += text.count(" ") + 1
            review = {
                "reviewerID": f"A{draw.randrange(rows // 8):013d}",
                "asin": f"B{draw.randrange(rows // 20):09d}",
                "helpful": [0, 0],
                "reviewText": text,
                "overall": float(draw.randint(1, 5)),
                "unixReviewTime": draw.randrange(10**9, 14 * 10**8),
            }
            file.write(json.dumps(review) + "\n")
    return words / rows


def measure(command: list[str]) -> dict[str, float]:
    before, start, peak, loads = os.times(), time.monotonic(), 0, [os.getloadavg()[0]]
    process = psutil.Popen(command, stdout=sys.stderr)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(member.memory_info().rss for member in [process, *process.children(recursive=True)]))
        loads.append(os.getloadavg()[0])
        time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    after = os.times()
    return {
        "wall_seconds": round(time.monotonic() - start, 1),
        "cpu_seconds": round(sum(after[2:4]) - sum(before[2:4]), 1),
        "peak_megabytes": round(peak / 1e6),
        "mean_load": round(sum(loads) / len(loads), 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", help="an Amazon 2014 or 2018 review file")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    arguments = parser.parse_args()
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder, "reviews.json.gz")
            words = write_reviews(arguments.source, rows, path)
            figures = measure([sys.executable, "-m", "exrec_jax.prepare", str(path), "--out", f"{folder}/corpus"])
        print(json.dumps({"rows": rows, "mean_words": round(words), "cores": os.cpu_count(), **figures}), flush=True)


if __name__ == "__main__":
    main()
