"""Times `exrec prepare` on growing numbers of reviews, and measures the memory of all its processes together.

    python -m benchmarks prepare_speed reviews_Musical_Instruments_5.json.gz --rows 100000 1000000

Each review is as many sentences as one review of the given Amazon file has, drawn at random from the whole file, so
lengths are realistic and hardly any two are alike. There is a user for every 8 reviews and an item for every 20.
"""

import argparse
import gzip
import json
import pathlib
import random
import tempfile
from typing import Any

from benchmarks.measuring import amazon_sentences, exrec


def write_reviews(source: str, rows: int, path: pathlib.Path) -> float:
    """Returns the mean number of words in a review."""
    reviews = amazon_sentences(source)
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="an Amazon 2014 or 2018 review file")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    figures = {}
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder, "reviews.json.gz")
            words = write_reviews(arguments.source, rows, path)
            figures[f"{rows} rows"] = {"mean_words": words} | exrec("prepare", path, "--out", f"{folder}/corpus")
    return figures
