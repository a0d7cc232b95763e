"""Scores any system's output, without a model.

FILE is a table (JSON Lines, CSV and others) with the columns reference and explanation, and optionally item,
feature, rating and predicted_rating; or the generated.txt of PETER or PEPLER. Text is scored as it is given.
"""

from __future__ import annotations

import argparse
import dataclasses
import functools
import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from exrec_jax import cli
from exrec_jax.metrics.names import EXTRAS, PROTOCOLS

if TYPE_CHECKING:
    import numpy as np

    from exrec_jax.metrics.extras import Embed


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("score", __doc__, "exrec score runs/hotel/eval/test/predictions.jsonl --corpus corpus")
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--corpus", help="the corpus that the system learnt from; adds support, fcr, div and copied")
    parser.add_argument("--protocol", choices=PROTOCOLS, default="peter", help="default: peter")
    parser.add_argument(
        "--extra",
        action="extend",
        nargs="+",
        default=[],
        choices=EXTRAS,
        metavar="NAME",
        help=f"add slower metrics: {', '.join(EXTRAS)}",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, like a run's scores.json")
    return cli.run(parser, _score, argv)


def _score(arguments: argparse.Namespace) -> None:
    from exrec_jax.corpus.format import open_corpus
    from exrec_jax.evaluation.results import result_beside
    from exrec_jax.metrics.background import DEFAULT_MAX_WORDS, Background
    from exrec_jax.metrics.prediction_files import read_predictions
    from exrec_jax.metrics.predictions import Predictions
    from exrec_jax.metrics.scorer import score_predictions
    from exrec_jax.reporting.terminal import format_scores

    rows = read_predictions(arguments.file)
    recorded = result_beside(arguments.file)
    background = None
    if arguments.corpus is not None:
        background = Background(open_corpus(arguments.corpus), recorded.get("max_words", DEFAULT_MAX_WORDS))
    card = score_predictions(
        Predictions.from_rows(rows), background, protocol=arguments.protocol, extras=arguments.extra, embed=_embed
    )
    result = {**dataclasses.asdict(card), "protocol": arguments.protocol, "sees": recorded.get("sees", [])}
    result["rows"] = len(rows)
    print(json.dumps(result, indent=2) if arguments.json else format_scores(result))


def _embed(texts: Sequence[str]) -> np.ndarray:
    """Loads the model on first use, where the scorer turns its absence into a cure and keeps the other scores."""
    return _embedder()(texts)


@functools.cache
def _embedder() -> Embed:
    from exrec_jax.pretrained.sentence_bert import load_embedder

    return load_embedder()


if __name__ == "__main__":
    sys.exit(main())
