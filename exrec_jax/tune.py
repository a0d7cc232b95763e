"""Searches a config's settings, chooses on the validation split, and scores only the winner on the test split.

Each word of --search is KEY=A,B,C for a list of values, KEY=LOW:HIGH for a range, or KEY=LOW:HIGH:log for a range on a
logarithmic scale. Every combination is tried, unless --trials asks for random draws, as a range needs.
The same command again resumes, and trains nothing twice.
"""

import argparse
import shlex
import sys
from collections.abc import Sequence

from exrec_jax.system import cli
from exrec_jax.system.errors import InputError

_EXAMPLE = (
    "exrec tune --config small_peter --data corpus --metric lift --out runs/search \\\n"
    "    --search train.learning_rate=0.001,0.003 model.dropout=0.1,0.3"
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("tune", __doc__, _EXAMPLE)
    parser.add_argument("--config", required=True, help="a config file, or a shipped config's name")
    parser.add_argument("--data", metavar="PATH", help="as for `exrec train`")
    parser.add_argument(
        "--search", action="extend", nargs="+", required=True, metavar="KEY=VALUES", help="the keys to vary"
    )
    parser.add_argument("--metric", required=True, metavar="NAME", help="what to choose by, such as lift or text_ppl")
    parser.add_argument("--trials", type=int, metavar="N", help="draw N trials at random; default: the whole grid")
    parser.add_argument("--out", required=True, metavar="FOLDER", help="where the runs go")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="how many runs train at once; default: 1")
    cli.add_set_flag(parser)
    return cli.run(parser, _tune, argv)


def _tune(arguments: argparse.Namespace) -> None:
    from exrec_jax.jobs.tuning import tune
    from exrec_jax.reporting.evaluations import open_evaluation
    from exrec_jax.reporting.formats import to_markdown
    from exrec_jax.reporting.tables import trials_table
    from exrec_jax.reporting.terminal import format_scores
    from exrec_jax.system import storage

    if arguments.jobs < 1:
        raise InputError(f"--jobs is {arguments.jobs}, but must be 1 or more.")
    outcomes, winner = tune(
        *(arguments.config, arguments.search, arguments.metric, storage.as_path(arguments.out)),
        data=arguments.data,
        settings=arguments.settings,
        count=arguments.trials,
        at_once=arguments.jobs,
    )
    table = trials_table([(trial.run, trial.values, result) for trial, result in outcomes], arguments.metric)
    print(to_markdown([table]))
    print(f"The winner is in {winner.workdir}, as if by:\n  exrec train {shlex.join(winner.arguments)}\n")
    tested = open_evaluation(winner.workdir)
    print(
        f"`exrec compare {shlex.quote(arguments.out)}` calls it {tested.name}; name=ROW after the folder renames it.\n"
    )
    print(format_scores(tested.result))


if __name__ == "__main__":
    sys.exit(main())
