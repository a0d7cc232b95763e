"""Times the scorer on synthetic rows of the size of Yelp's test split, and with --floors a whole evaluation folder.

The rows are a hard case: nearly every output is distinct, and every predicted rating is one that `coherence` counts.

    python -m benchmarks scoring_speed
"""

import argparse
import tempfile
from typing import Any

import numpy as np
import pyarrow as pa
from etils import epath

from benchmarks.measuring import timed, zipf
from exrec_jax.data.corpus.format import SCHEMA, Corpus
from exrec_jax.evaluation.metrics.inputs import Background, Predictions
from exrec_jax.evaluation.metrics.scorer import score_predictions
from exrec_jax.evaluation.results import write_results

COMMON = "the was and a is very , . not great good bad nice friendly clean awful small it 's"
WORDS = np.array([*COMMON.split(), *(f"word{number}" for number in range(20_000))], object)
FEATURES = WORDS[30:7030]


def reviews(random: np.random.Generator, rows: int) -> pa.Table:
    """Yelp's numbers of users and items, 10.5 words a sentence, and one user who wrote a twentieth of all."""
    lengths = random.integers(6, 16, rows)
    words = WORDS[zipf(random, len(WORDS), lengths.sum(), 1.0)].tolist()
    users = np.where(random.random(rows) < 0.05, 0, zipf(random, 27_147, rows, 0.5))
    columns = [
        [f"u{user}" for user in users],
        [f"i{item}" for item in zipf(random, 20_266, rows, 0.5)],
        random.choice([1.0, 2.0, 4.0, 5.0], rows),
        [" ".join(words[end - length : end]) for end, length in zip(lengths.cumsum(), lengths, strict=True)],
        random.choice(FEATURES, rows).tolist(),
        [""] * rows,
    ]
    return pa.table(columns, schema=SCHEMA)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, default=130_000, help="test rows; the corpus has ten times as many")
    parser.add_argument("--floors", action="store_true", help="also find and score the floors, as a run does")


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    random = np.random.default_rng(0)
    sizes = {"train": 8 * arguments.rows, "validation": arguments.rows, "test": arguments.rows}
    corpus = Corpus({split: reviews(random, size) for split, size in sizes.items()}, {})
    rows = [
        {**row, "reference": row["text"], "explanation": other["text"], "predicted_rating": other["rating"]}
        for row, other in zip(corpus.splits["test"].to_pylist(), corpus.splits["validation"].to_pylist(), strict=True)
    ]
    with tempfile.TemporaryDirectory() as folder, timed() as cost:
        if arguments.floors:
            scores = write_results(
                epath.Path(folder), rows, corpus, "test", sees=[], protocol="peter", max_words=15, model_scores={}
            )["scores"]
        else:
            scores = score_predictions(Predictions.from_rows(rows), Background(corpus), protocol="peter").scores
    return {"rows": sizes, "metrics": " ".join(scores), **cost}
