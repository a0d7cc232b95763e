"""Trains a model, scores its best checkpoint on the test split, and prints the scores. The same command resumes."""

import argparse
import logging
import sys
from collections.abc import Sequence

from exrec_jax.system import cli, machine


def _train(arguments: argparse.Namespace) -> None:
    machine.keep_freed_memory()
    from exrec_jax.config.loading import parse_settings
    from exrec_jax.jobs import training as job
    from exrec_jax.nn import sharding
    from exrec_jax.reporting.terminal import format_evaluation

    settings = parse_settings(arguments.settings) | ({"data.events": arguments.events} if arguments.events else {})
    config, run, base = job.plan(arguments.config, arguments.data, arguments.workdir, settings)
    result = job.train(config, run, base)
    if sharding.is_lead():
        print(format_evaluation(result, run.evaluations / "test", run.manifest()["synthetic"]))
        logging.getLogger("exrec_jax").info("The run is in %s", run.path)


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("train", __doc__, "exrec train --config small_diffusion --data reviews.csv")
    parser.add_argument("--config", required=True, help="a config file, or a shipped config's name")
    parser.add_argument("--data", metavar="PATH", help="a corpus, or anything that `exrec prepare` reads")
    parser.add_argument(
        "--events",
        action="extend",
        nargs="+",
        metavar="FILE",
        help="orders, clicks and the like, with or without --data",
    )
    parser.add_argument("--workdir", metavar="RUN", help="the run's folder (default: runs/CONFIG)")
    cli.add_set_flag(parser)
    return cli.run(parser, _train, argv)


if __name__ == "__main__":
    sys.exit(main())
