"""Holds the counts of hotel guests who praise and fault something against the stars that they gave it.

    python -m benchmarks hotel_counts hotels.jsonl.gz hotels-stars.jsonl.gz [--items 30]

The stars are never an input. For staff, rooms and cleanliness it sets the share of those counted who complain beside
the share of low stars (1 or 2, against 4 or 5) among the guests whose review mentions it, pooled and hotel by hotel.
"""

import argparse
import collections
import json
import pathlib
import re
import tempfile
from typing import Any

import numpy as np

import exrec_jax
from benchmarks.measuring import add_subset_flags, subset
from exrec_jax.components.claims.choice import ClaimQuery
from exrec_jax.components.claims.stance import COMPLAINT
from exrec_jax.data.readers.records import read_records

# For each keyword, its stars and what a mention of it is.
ASPECTS = {
    "staff": ("service", r"\bstaff"),
    "rooms": ("rooms", r"\brooms?\b"),
    "cleanliness": ("cleanliness", "clean|dirt|filth"),
}
_FEWEST_GUESTS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source")
    parser.add_argument("stars")
    add_subset_flags(parser)


def compare(
    explainer: exrec_jax.Explainer, keyword: str, reviews: list[dict], stars: dict[str, dict]
) -> dict[str, Any]:
    column, mention = ASPECTS[keyword]
    given = collections.defaultdict(list)
    for review in reviews:
        if (star := stars.get(review["review_id"], {}).get(column)) in (1, 2, 4, 5) and re.search(
            mention, review["text"], re.I
        ):
            given[review["item"]].append(star < 3)
    hotels = [hotel for hotel, lows in given.items() if len(lows) >= _FEWEST_GUESTS]
    # A refusal has the counts too, so that no hotel is left out for want of a quote.
    chooser = explainer.answerer.chooser
    counts = np.array([chooser.silence(ClaimQuery("", hotel, (COMPLAINT,), 0, (keyword,)))[:2] for hotel in hotels])
    low = np.array([[sum(given[hotel]), len(given[hotel])] for hotel in hotels])
    disputing, low_share = counts[:, 0].sum() / counts.sum(), low[:, 0].sum() / low[:, 1].sum()
    correlation = np.corrcoef(counts[:, 0] / counts.sum(1).clip(1), low[:, 0] / low[:, 1])[0, 1]
    figures = {"hotels": len(hotels), "counted": counts.sum(), "mention_it": low[:, 1].sum(), "disputing": disputing}
    return figures | {"low_stars": low_share, "ratio": disputing / low_share, "correlation": correlation}


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    reviews = subset([dict(row) for _, row in read_records(arguments.source)], arguments)
    stars = {row["review_id"]: row for _, row in read_records(arguments.stars)}
    with tempfile.TemporaryDirectory() as scratch:
        source = pathlib.Path(scratch, "reviews.jsonl")
        source.write_text("".join(f"{json.dumps(review)}\n" for review in reviews))
        exrec_jax.train_model("small_grounded", data=source, workdir=source.with_name("run"))
        explainer = exrec_jax.load(source.with_name("run"))
        return {"reviews": len(reviews)} | {keyword: compare(explainer, keyword, reviews, stars) for keyword in ASPECTS}
