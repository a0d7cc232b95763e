"""Makes a new run from an old one, with reviews added, users forgotten or items removed. The old run is unchanged."""

import argparse
import logging
import shlex
import sys
from collections.abc import Sequence

from exrec_jax.system import cli, machine
from exrec_jax.system.errors import InputError
from exrec_jax.system.signals import unwinding_on_sigterm


def _update(arguments: argparse.Namespace) -> None:
    changes = {name: getattr(arguments, name) for name in ("add", "forget", "remove", "items")}
    if not any(changes.values()):
        raise InputError("There is nothing to update. Give --add, --forget, --remove or --items.")
    if arguments.columns is not None and not arguments.add:
        raise InputError("--columns names the columns of an export; give one with --add.")
    machine.keep_freed_memory()
    from exrec_jax.data.updating.revision import OUTCOMES
    from exrec_jax.jobs.update import update_run

    with unwinding_on_sigterm():
        record = update_run(arguments.run, arguments.out, columns=arguments.columns, **changes)
    print(f"{arguments.out}: {record['reviews']:,} reviews")
    for outcome, words in OUTCOMES.items():
        if outcome in record["counts"]:
            print(f"{record['counts'][outcome]:>11,}  {words}")
    log = logging.getLogger("exrec_jax")
    log.info("The new run has no scores. `exrec evaluate %s` makes them.", shlex.quote(arguments.out))
    if arguments.forget and "dropped" in record["counts"]:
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
        ("--forget", "USER", "drop these users' reviews, and keep them out of later updates"),
        ("--remove", "ITEM", "drop these items, and keep them out of later updates"),
    ):
        add(flag, action="extend", nargs="*", default=[], metavar=metavar, help=purpose)
    add("--items", metavar="FILE", help="a catalogue: a table of item IDs and their titles")
    add("--columns", metavar="ROLE=NAME,...", help="name an export's columns, where they differ from the first's")
    return cli.run(parser, _update, argv)


if __name__ == "__main__":
    sys.exit(main())
