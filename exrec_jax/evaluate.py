"""Generates and scores again, for instance with other decoding options. Earlier results stay."""

import argparse
import logging
import sys
from collections.abc import Sequence

from exrec_jax.system import cli, machine


def _evaluate(arguments: argparse.Namespace) -> None:
    machine.keep_freed_memory()
    from exrec_jax.config.loading import parse_settings
    from exrec_jax.jobs.evaluation import evaluate_run
    from exrec_jax.nn import sharding
    from exrec_jax.reporting.terminal import format_evaluation
    from exrec_jax.runs.folder import RunFolder

    folder, result = evaluate_run(arguments.run, arguments.split, parse_settings(arguments.settings), arguments.data)
    if sharding.is_lead():
        print(format_evaluation(result, folder, RunFolder(arguments.run).manifest()["synthetic"]))
        logging.getLogger("exrec_jax").info("The results are in %s", folder)


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("evaluate", __doc__, "exrec evaluate runs/small_diffusion --set decode.sampler=beam")
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument("--data", metavar="CORPUS", help="the run's corpus, if RUN/corpus has been removed")
    cli.add_set_flag(parser)
    return cli.run(parser, _evaluate, argv)


if __name__ == "__main__":
    sys.exit(main())
