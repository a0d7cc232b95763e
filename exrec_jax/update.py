"""Makes a new run from an old one: adds reviews or orders, withdraws reviews, forgets users or removes items."""

import argparse
import logging
import shlex
import sys
from collections.abc import Sequence

from exrec_jax.system import cli, machine
from exrec_jax.system.errors import InputError
from exrec_jax.system.signals import unwinding_on_sigterm


def _update(arguments: argparse.Namespace) -> None:
    options = dict(vars(arguments))
    changes = {
        name: options[name] for name in ("add", "events", "forget", "forget_from", "remove", "withdraw", "items")
    }
    if not any(changes.values()):
        raise InputError(
            "There is nothing to update. "
            "Give --add, --events, --forget, --forget-from, --remove, --withdraw or --items."
        )
    if arguments.events and not arguments.add:
        options |= {f"event_{name}": [*options.pop(name), *options[f"event_{name}"]] for name in ("columns", "keep")}
    reading = {name: value for name in ("columns", "keep", "rating_scale") if (value := options.get(name))}
    if reading and not arguments.add:
        raise InputError("--columns, --keep and --rating-scale say how to read an export; give one with --add.")
    if (options["event_columns"] or options["event_keep"]) and not arguments.events:
        raise InputError("--event-columns and --event-keep say how to read events; give some with --events.")
    reading |= {name: ",".join(options.get(name, ())) for name in ("columns", "event_columns")}
    reading["event_keep"] = options["event_keep"]
    machine.keep_freed_memory()
    from exrec_jax.config.loading import parse_settings
    from exrec_jax.data.updating.revision import OUTCOMES
    from exrec_jax.jobs.update import update_run

    with unwinding_on_sigterm():
        record = update_run(
            arguments.run, arguments.out, settings=parse_settings(arguments.settings), **changes, **reading
        )
    print(f"{arguments.out}: {record['reviews']:,} reviews" + f", {record['events']:,} events" * bool(record["events"]))
    for outcome, words in OUTCOMES.items():
        if outcome in record["counts"]:
            print(f"{record['counts'][outcome]:>11,}  {words}")
    log = logging.getLogger("exrec_jax")
    log.info("The new run has no scores. `exrec evaluate %s` makes them.", shlex.quote(arguments.out))
    if (arguments.forget or arguments.forget_from) and record["counts"].keys() & {"dropped", "events dropped"}:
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
        ("--forget", "USER", "drop all that these users or e-mail addresses did, and keep it out of later updates"),
        ("--forget-from", "FILE", "the same for those in a file: one a line, or a table with a column of users"),
        ("--withdraw", "REVIEW", "drop the reviews with these IDs, and keep them out of later updates"),
        ("--remove", "ITEM", "drop these items, and keep them out of later updates"),
    ):
        add(flag, action="extend", nargs="*", default=[], metavar=metavar, help=purpose)
    cli.add_event_and_item_flags(parser)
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
