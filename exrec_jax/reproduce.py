"""Trains several configs over several seeds or splits, then prints their results table.

The same command again resumes, and trains nothing twice. With the papers' configs, the published figures are printed
beside ours. Words after a config apply to it alone: name=ROW names its row, seeds=0,1 replaces --seeds, and any other
KEY=VALUE changes a config key.
"""

import argparse
import sys
from collections.abc import Sequence

from exrec_jax.reporting.table_command import add_table_flags, render_table
from exrec_jax.system import cli
from exrec_jax.system.errors import InputError

_EXAMPLE = (
    "exrec reproduce --config small_nrt small_peter small_peter name=peter_plus model.keywords=feature \\\n"
    "    --data corpus --seeds 0 1 2 --out runs/table"
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("reproduce", __doc__, _EXAMPLE)
    parser.add_argument(
        "--config", action="extend", nargs="+", required=True, help="names or paths, each followed by its own settings"
    )
    parser.add_argument("--data", metavar="PATH", help="as for `exrec train`; default: each config's own")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], metavar="N", help="default: 0")
    parser.add_argument("--splits", type=int, nargs="+", default=[], metavar="K", help="splits of a NETE folder")
    parser.add_argument("--out", required=True, metavar="FOLDER", help="where the runs go")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="how many runs train at once; default: 1")
    cli.add_set_flag(parser)
    add_table_flags(parser)
    return cli.run(parser, _reproduce, argv)


def _reproduce(arguments: argparse.Namespace) -> None:
    from etils import epath

    from exrec_jax.evaluation.metrics.registry import FLOOR_TITLES
    from exrec_jax.jobs.sweep import parse_entries, plan_jobs, run_jobs
    from exrec_jax.reporting.comparison import check_row_exists, choose_metrics
    from exrec_jax.reporting.evaluations import open_evaluation
    from exrec_jax.reporting.published import data_set_of, publications_on
    from exrec_jax.reporting.systems import System

    if arguments.jobs < 1:
        raise InputError(f"--jobs is {arguments.jobs}, but must be 1 or more.")
    entries = parse_entries(arguments.config)
    jobs = plan_jobs(
        entries,
        epath.Path(arguments.out),
        data=arguments.data,
        seeds=arguments.seeds,
        splits=arguments.splits,
        settings=arguments.settings,
    )
    # A slip in the table's flags should not wait for hours of training to show itself.
    choose_metrics(arguments.metrics)
    if arguments.against is not None:
        check_row_exists(arguments.against, [*FLOOR_TITLES, *(entry.name for entry in entries)])
    run_jobs(jobs, arguments.jobs)
    systems = [
        System(entry.name, [open_evaluation(job.workdir) for job in jobs if job.row == entry.name]) for entry in entries
    ]
    publications = publications_on({data_set_of(entry.config) for entry in entries})
    print(render_table(systems, arguments, publications), end="")


if __name__ == "__main__":
    sys.exit(main())
