"""Asks a run for rating 5 and for rating 1 on each test pair, and counts how often the first is more positive.

python -m benchmarks rating_control runs/films-cvae
"""

import argparse
import json
import pathlib
from typing import Any

import exrec_jax
from exrec_jax.text.sentiment import polarity


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=pathlib.Path)


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    rows = [json.loads(line) for line in (arguments.run / "eval/test/predictions.jsonl").read_bytes().splitlines()]
    explainer = exrec_jax.load(arguments.run)
    high, low = (explainer.explain_batch((row["user"], row["item"], stars) for row in rows) for stars in (5, 1))
    texts = [{5: five.text, 1: one.text} for five, one in zip(high, low, strict=True)]
    wins = sum(polarity(text[5]) > polarity(text[1]) for text in texts)
    return {"pairs": len(rows), "more_positive_by_textblob": wins / len(rows), "examples": texts[:: -(-len(rows) // 3)]}
