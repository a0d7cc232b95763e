"""Puts runs into one results table, beside floors that need no training.

Runs that differ only in seed or split share a row, which gives their mean and standard deviation.
"""

import argparse
import sys
from collections.abc import Sequence

from exrec_jax import cli
from exrec_jax.reporting.table_command import add_table_flags, render_table


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("compare", __doc__, "exrec compare runs/peter runs/diffusion --against peter")
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run, or one evaluation such as RUN/eval/test-2")
    add_table_flags(parser)
    return cli.run(parser, _compare, argv)


def _compare(arguments: argparse.Namespace) -> None:
    from exrec_jax.reporting.systems import open_systems

    print(render_table(open_systems(arguments.runs), arguments), end="")


if __name__ == "__main__":
    sys.exit(main())
