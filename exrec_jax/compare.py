"""Puts runs into one results table, beside floors that need no training.

Runs that differ only in seed or split share a row, which gives their mean and standard deviation.
Another program's file, with the columns user, item and explanation, may stand for a run. It must answer every test row.
"""

import argparse
import sys
from collections.abc import Sequence

from exrec_jax.reporting.table_command import add_table_flags, render_table
from exrec_jax.system import cli


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("compare", __doc__, "exrec compare runs/peter runs/diffusion theirs.csv --against peter")
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="a run, one evaluation such as RUN/eval/test-2, or a file"
    )
    parser.add_argument("--corpus", help="the corpus that the files answer; default: that of the runs")
    add_table_flags(parser)
    return cli.run(parser, _compare, argv)


def _compare(arguments: argparse.Namespace) -> None:
    from exrec_jax.reporting.systems import open_systems

    systems = open_systems(arguments.runs, arguments.corpus, arguments.metrics)
    print(render_table(systems, arguments), end="")


if __name__ == "__main__":
    sys.exit(main())
