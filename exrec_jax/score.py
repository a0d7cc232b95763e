"""Scores any system's output, without a model.

FILE is a table (JSON Lines, CSV and others) with the columns reference and explanation, and optionally user, item,
feature, rating, predicted_rating and display; or the generated.txt of PETER or PEPLER. Text is scored as it is given.

With --corpus, the columns user, item and explanation are enough. Such a file must answer every held-out row, and its
text is put in the corpus's form, as `exrec compare` does. A column sees declares what the system saw of each row.
"""

import argparse
import json
import logging
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from exrec_jax.evaluation.metrics.registry import EXTRAS, PROTOCOLS
from exrec_jax.system import cli
from exrec_jax.system.errors import InputError

if TYPE_CHECKING:
    from exrec_jax.data.corpus.format import Corpus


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


def _rows_to_score(
    file: str, rows: list[dict[str, Any]], corpus: "Corpus | None", max_words: int, rows_of_run: int | None
) -> list[dict[str, Any]]:
    from exrec_jax.evaluation.matching import doubts, match_rows, nearest_split

    if "reference" not in rows[0]:
        if corpus is None:
            raise InputError(f"{file} has no column reference. Add one, or add --corpus to look the references up.")
        return match_rows(file, rows, corpus, nearest_split(rows, corpus), max_words)
    if len(rows) != rows_of_run and (found := list(doubts(rows, corpus, max_words))):
        logging.getLogger("exrec_jax").warning(
            "Warning: %s is scored as it is, so its figures do not compare with a run's:\n%s"
            "`exrec compare RUN FILE` scores a file of user, item and explanation as the run was scored.",
            *(file, "".join(f"  - {doubt}\n" for doubt in found)),
        )
    return rows


def _score(arguments: argparse.Namespace) -> None:
    from exrec_jax.data.corpus.format import open_corpus
    from exrec_jax.evaluation.judges import PRETRAINED_JUDGES
    from exrec_jax.evaluation.metrics.inputs import DEFAULT_MAX_WORDS, Background, Predictions
    from exrec_jax.evaluation.metrics.meaning import JudgedSample
    from exrec_jax.evaluation.metrics.scorer import score_predictions
    from exrec_jax.evaluation.prediction_files import all_seen, read_predictions
    from exrec_jax.evaluation.results import result_beside
    from exrec_jax.reporting.terminal import format_scores

    recorded = result_beside(arguments.file)
    max_words = recorded.get("max_words", DEFAULT_MAX_WORDS)
    corpus = None if arguments.corpus is None else open_corpus(arguments.corpus)
    rows = read_predictions(arguments.file)
    sees = all_seen([recorded.get("sees"), *(row.get("sees") for row in rows)]) or []
    predictions = Predictions.from_rows(_rows_to_score(arguments.file, rows, corpus, max_words, recorded.get("rows")))
    background = sample = None
    if corpus is not None:
        background, sample = Background(corpus, max_words), JudgedSample(predictions, corpus, PRETRAINED_JUDGES)
    embed = PRETRAINED_JUDGES.embed_for_relevance
    card = score_predictions(
        predictions, background, protocol=arguments.protocol, extras=arguments.extra, embed=embed, sample=sample
    )
    result = {**card.summary(), "protocol": arguments.protocol, "sees": sees}
    result["rows"] = len(predictions.references)
    print(json.dumps(result, indent=2) if arguments.json else format_scores(result))


if __name__ == "__main__":
    sys.exit(main())
