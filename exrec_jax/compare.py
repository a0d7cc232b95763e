"""Puts runs into one results table, beside floors that need no training.

Runs that differ only in seed or split share a row, which gives their mean and standard deviation.
Another program's file, with the columns user, item and explanation, may stand for a run. It must answer every test row.

Words after a run or file apply to its row. name=ROW names it. sees=A,B declares what another program was given of
each test row: nothing, or any of rating, feature, opinion and reference. A column sees in its file does the same.
"""

import argparse
import sys
from collections.abc import Sequence

from exrec_jax.reporting.table_command import add_table_flags, render_table
from exrec_jax.system import cli


def main(argv: Sequence[str] | None = None) -> int:
    example = "exrec compare runs/peter name=PETER runs/diffusion theirs.csv sees=rating --against PETER"
    parser = cli.make_parser("compare", __doc__, example)
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="a run, one evaluation such as RUN/eval/test-2, a search, or a file"
    )
    parser.add_argument("--corpus", help="the corpus, for files and --by-item-history; default: that of the runs")
    add_table_flags(parser)
    return cli.run(parser, _compare, argv)


def _compare(arguments: argparse.Namespace) -> None:
    from exrec_jax.reporting.systems import open_systems

    systems = open_systems(arguments.runs, arguments.corpus, arguments.metrics)
    print(render_table(systems, arguments, corpus=arguments.corpus), end="")


if __name__ == "__main__":
    sys.exit(main())
