"""Why a source is refused, and the limits past which a record is refused before it is held in memory."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from exrec_jax.system.errors import InputError

MAX_RECORD_CHARACTERS = 1_000_000
MAX_NESTING = 32
MAX_WRAPPERS = 4


class EmptySource(InputError):
    """The source has no rows at all, as the export of a day without reviews has none."""


class NotATable(InputError):
    """The file is of some other kind. In a folder or an archive, it is passed over."""


class NeedsPrepareOption(InputError):
    """The cure is an option of `prepare`. `options` are the flags that the message names, such as "--encoding"."""

    def __init__(self, message: str, *options: str) -> None:
        super().__init__(message)
        self.options = options


class MissingColumn(NeedsPrepareOption):
    """The table lacks a column that reviews need, so it may be some other table."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "--columns")


def damaged(name: str, cause: object) -> InputError:
    return InputError(f"{name} is truncated or damaged ({cause}). Download or export it again.")


def too_long(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line}: the record is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters. "
        "Shorten or remove it, and check that no quote or bracket is left open there."
    )


def check_size(name: str, number: int, cells: Iterable[Any]) -> None:
    if sum(len(cell) for cell in cells if isinstance(cell, str)) > MAX_RECORD_CHARACTERS:
        raise too_long(name, number)


def too_deep(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line}: the record is nested deeper than the limit of {MAX_NESTING} levels. "
        "Flatten or remove it."
    )


@contextlib.contextmanager
def reading(name: str, explain: Callable[[str, Exception], InputError] = damaged) -> Iterator[None]:
    """Reports any failure under the source's name. Decompressors and loaders have no common base for their errors."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise explain(name, error) from error
