"""Makes a new run from an old one, with reviews added or withdrawn, users forgotten or items removed."""

import argparse
import logging
import shlex
import sys
from collections.abc import Sequence

from exrec_jax.system import cli, machine
from exrec_jax.system.errors import InputError
from exrec_jax.system.signals import unwinding_on_sigterm


def _update(arguments: argparse.Namespace) -> None:
    changes = {
        name: getattr(arguments, name) for name in ("add", "forget", "forget_from", "remove", "withdraw", "items")
    }
    if not any(changes.values()):
        raise InputError(
            "There is nothing to update. Give --add, --forget, --forget-from, --remove, --withdraw or --items."
        )
    reading = {name: value for name in ("columns", "keep", "rating_scale") if (value := getattr(arguments, name))}
    if reading and not arguments.add:
        raise InputError("--columns, --keep and --rating-scale say how to read an export; give one with --add.")
    reading["columns"] = ",".join(arguments.columns)
    machine.keep_freed_memory()
    from exrec_jax.config.loading import parse_settings
    from exrec_jax.data.updating.revision import OUTCOMES
    from exrec_jax.jobs.update import update_run

    with unwinding_on_sigterm():
        record = update_run(
            arguments.run, arguments.out, settings=parse_settings(arguments.settings), **changes, **reading
        )
    print(f"{arguments.out}: {record['reviews']:,} reviews")
    for outcome, words in OUTCOMES.items():
        if outcome in record["counts"]:
            print(f"{record['counts'][outcome]:>11,}  {words}")
    log = logging.getLogger("exrec_jax")
    log.info("The new run has no scores. `exrec evaluate %s` makes them.", shlex.quote(arguments.out))
    if (arguments.forget or arguments.forget_from) and "dropped" in record["counts"]:
        log.info("What was forgotten is still in older runs, corpora and exports. Delete those when you can.")


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser(
        "update", __doc__, "exrec update runs/monday --out runs/tuesday --add new.csv --forget u17"
    )
    add = parser.add_argument
    add("run", metavar="RUN")
    add("--out", required=True, metavar="NEW", help="a new or empty folder for the new run")
    for flag, metavar, purpose in (
        ("--add", "SOURCE", "exports of reviews, the oldest first; they may overlap with what the run holds"),
        ("--forget", "USER", "drop the reviews of these users or e-mail addresses, and keep them out of later updates"),
        ("--forget-from", "FILE", "the same for those in a file: one a line, or a table with a column of users"),
        ("--withdraw", "REVIEW", "drop the reviews with these IDs, and keep them out of later updates"),
        ("--remove", "ITEM", "drop these items, and keep them out of later updates"),
    ):
        add(flag, action="extend", nargs="*", default=[], metavar=metavar, help=purpose)
    add("--items", metavar="FILE", help="a catalogue: a table of item IDs and their titles")
    for flag, metavar, purpose in (
        ("--columns", "ROLE=NAME,...", "name an export's columns, where they differ from the first's"),
        ("--keep", "COLUMN=VALUE,...", "keep only rows so marked, from now on and in place of any earlier --keep"),
    ):
        add(flag, action="append", default=[], metavar=metavar, help=purpose)
    add(
        "--rating-scale",
        type=float,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="confirm that exports are on the run's scale",
    )
    cli.add_set_flag(parser)
    return cli.run(parser, _update, argv)


if __name__ == "__main__":
    sys.exit(main())
