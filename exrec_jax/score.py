"""Scores any system's output, without a model.

FILE is a table (JSON Lines, CSV and others) with the columns reference and explanation, and optionally user, item,
feature, rating, predicted_rating and display; or the generated.txt of PETER or PEPLER. Text is scored as it is given.
"""

import argparse
import json
import sys
from collections.abc import Sequence

from exrec_jax import cli
from exrec_jax.metrics.names import EXTRAS, PROTOCOLS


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
        help=f"add slower metrics: {', '.join(EXTRAS)}; the first two need --corpus",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, like a run's scores.json")
    return cli.run(parser, _score, argv)


def _score(arguments: argparse.Namespace) -> None:
    from exrec_jax.corpus.format import open_corpus
    from exrec_jax.evaluation.judges import PRETRAINED_JUDGES
    from exrec_jax.evaluation.results import result_beside
    from exrec_jax.metrics.background import DEFAULT_MAX_WORDS, Background
    from exrec_jax.metrics.judged_sample import JudgedSample
    from exrec_jax.metrics.prediction_files import read_predictions
    from exrec_jax.metrics.predictions import Predictions
    from exrec_jax.metrics.scorer import score_predictions
    from exrec_jax.reporting.terminal import format_scores

    predictions = Predictions.from_rows(read_predictions(arguments.file))
    recorded = result_beside(arguments.file)
    background = sample = None
    if arguments.corpus is not None:
        background = Background(open_corpus(arguments.corpus), recorded.get("max_words", DEFAULT_MAX_WORDS))
        sample = JudgedSample(predictions, background.corpus, PRETRAINED_JUDGES)
    embed = PRETRAINED_JUDGES.embed_for_relevance
    card = score_predictions(
        predictions, background, protocol=arguments.protocol, extras=arguments.extra, embed=embed, sample=sample
    )
    result = {**card.summary(), "protocol": arguments.protocol, "sees": recorded.get("sees", [])}
    result["rows"] = len(predictions.references)
    print(json.dumps(result, indent=2) if arguments.json else format_scores(result))


if __name__ == "__main__":
    sys.exit(main())
