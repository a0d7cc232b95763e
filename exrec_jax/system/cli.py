"""What every command shares: a parser that shows an example, logs on standard error, and exit statuses."""

import argparse
import atexit
import contextlib
import functools
import io
import logging
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TextIO, cast

from exrec_jax.system.errors import InputError, TrainingError
from exrec_jax.system.packages import naming_missing_packages
from exrec_jax.system.signals import reliable_ctrl_c

_INTERRUPTED = 130
# How tqdm redraws a bar: it returns to the line's start, or goes up to another bar's line.
_BAR_MOVES = r"\r|(\x1b\[A)+\Z"
# Controls other than a tab or a line's end, and the marks that break a line or reorder what follows them.
_CONTROLS = re.compile(r"\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def make_parser(verb: str, description: str | None, example: str) -> argparse.ArgumentParser:
    """Returns the parser of `exrec VERB`. Abbreviated flags are off, since a later flag could make them ambiguous."""
    return argparse.ArgumentParser(
        prog=f"exrec {verb}",
        description=description,
        epilog=f"example:\n  {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def add_event_and_item_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--items", metavar="FILE", help="a catalogue: item IDs, with titles, descriptions, categories or groups"
    )
    add = functools.partial(parser.add_argument, default=[])
    add(
        "--events",
        action="extend",
        nargs="+",
        metavar="FILE",
        help="orders, clicks and the like: a user, an item, and optionally a time and a kind; they need no reviews",
    )
    add(
        "--event-columns",
        action="append",
        metavar="ROLE=NAME,...",
        help="name the events' columns for user, item, time, kind, email, order, quantity, status or split",
    )
    add("--event-keep", action="append", metavar="COLUMN=VALUE,...", help="keep only events so marked, from now on")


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
    """Parses `argv`, calls `action` and returns the exit status. Without `argv`, the process is the command's own."""
    interrupted = threading.Event()
    if argv is None:  # Registered before any library's handler, so that it runs after them.
        atexit.register(_skip_teardown, interrupted)
    with _terminal():
        try:
            with reliable_ctrl_c(), naming_missing_packages():
                action(parser.parse_args(argv))
                sys.stdout.flush()
        except BrokenPipeError:
            # The reader has gone, as with `| head`; Python would otherwise complain again while it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (InputError, TrainingError, OSError) as error:
            print(f"{parser.prog}: error: {error}", file=sys.stderr)
            return 1 if isinstance(error, TrainingError) else 2
        except KeyboardInterrupt:
            print(f"{parser.prog}: interrupted", file=sys.stderr)
            interrupted.set()
            return _INTERRUPTED
    return 0


def _skip_teardown(interrupted: threading.Event) -> None:
    """XLA goes on compiling in another thread after Ctrl+C, and crashes if the interpreter is taken down under it."""
    if interrupted.is_set():
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(_INTERRUPTED)


def escape_controls(text: str) -> str:
    """Spells out what could drive a terminal. The spelling is JSON's, so JSON keeps its meaning."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


class _TextOnly:
    """A stream on which nothing that is printed can drive the terminal, but for a match of `allowed` at its start."""

    def __init__(self, stream: TextIO, allowed: str = "") -> None:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        self._stream, self._allowed = stream, re.compile(allowed)

    def write(self, text: str) -> int:
        start = found.end() if (found := self._allowed.match(text)) else 0
        self._stream.write(text[:start] + escape_controls(text[start:]))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def _terminal() -> Iterator[None]:
    """Sends the package's log to standard error, and all output through `_TextOnly`."""
    out, err = cast(TextIO, _TextOnly(sys.stdout)), cast(TextIO, _TextOnly(sys.stderr, _BAR_MOVES))
    log, handler = logging.getLogger("exrec_jax"), logging.StreamHandler(err)
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
