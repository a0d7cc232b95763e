"""Asks a run for rating 5 and for rating 1 on each test pair, and counts how often the first is more positive.

python benchmarks/rating_control.py runs/films-cvae
"""

import json
import pathlib
import sys

import exrec_jax
from exrec_jax.text.sentiment import polarity


def main(run: pathlib.Path) -> None:
    rows = [json.loads(line) for line in (run / "eval/test/predictions.jsonl").read_bytes().splitlines()]
    explainer = exrec_jax.load(run)
    high, low = (explainer.explain_batch((row["user"], row["item"], stars) for row in rows) for stars in (5, 1))
    wins = sum(polarity(five.text) > polarity(one.text) for five, one in zip(high, low, strict=True))
    print(f"TextBlob finds the sentence for 5 more positive in {wins / len(rows):.3f} of {len(rows)} pairs")
    for five, one in list(zip(high, low, strict=True))[:: -(-len(rows) // 3)]:
        print(f"  5: {five.text}\n  1: {one.text}")


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
