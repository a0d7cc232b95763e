"""What every command shares: a parser that shows an example, logs on standard error, and exit statuses."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence

from exrec_jax.errors import InputError, TrainingError


def make_parser(verb: str, description: str | None, example: str) -> argparse.ArgumentParser:
    """Returns the parser of `exrec VERB`. Abbreviated flags are off, since a later flag could make them ambiguous."""
    return argparse.ArgumentParser(
        prog=f"exrec {verb}",
        description=description,
        epilog=f"example:\n  {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def add_set_flag(parser: argparse.ArgumentParser) -> None:
    """Adds `--set key=value`, which collects into `settings`."""
    parser.add_argument(
        "--set",
        dest="settings",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help="change a config key; may be repeated",
    )


def run(
    parser: argparse.ArgumentParser, action: Callable[[argparse.Namespace], None], argv: Sequence[str] | None
) -> int:
    """Parses `argv`, calls `action` and returns the exit status."""
    arguments = parser.parse_args(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    log = logging.getLogger("exrec_jax")
    handler = logging.StreamHandler(sys.stderr)
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        action(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, as with `| head`; Python would otherwise complain again while it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, TrainingError, OSError) as error:
        print(f"{parser.prog}: error: {error}", file=sys.stderr)
        return 1 if isinstance(error, TrainingError) else 2
    except KeyboardInterrupt:
        print(f"{parser.prog}: interrupted", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
    return 0
