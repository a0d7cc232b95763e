"""How large and how deep a record may be. Input past a limit is refused before it is held in memory."""

from collections.abc import Iterable
from typing import Any

from exrec_jax.system.errors import InputError

MAX_RECORD_CHARACTERS = 1_000_000
MAX_NESTING = 32
MAX_WRAPPERS = 4


class RefusedError(InputError):
    """Input that is damaged, unsafe, ambiguous or past a limit, and so is never skipped as merely not being a table."""


def too_long(name: str, line: int) -> RefusedError:
    return RefusedError(
        f"{name}, line {line}: the record is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters. "
        "Shorten or remove it, and check that no quote or bracket is left open there."
    )


def check_size(name: str, number: int, cells: Iterable[Any]) -> None:
    if sum(len(cell) for cell in cells if isinstance(cell, str)) > MAX_RECORD_CHARACTERS:
        raise too_long(name, number)


def too_deep(name: str, line: int) -> RefusedError:
    return RefusedError(
        f"{name}, line {line}: the record is nested deeper than the limit of {MAX_NESTING} levels. "
        "Flatten or remove it."
    )
