"""The errors that a user can put right."""

import difflib
from collections.abc import Iterable, Iterator


class InputError(ValueError):
    """A mistake in what the user gave. The message names the cause and the cure; commands exit with status 2."""


class TrainingError(RuntimeError):
    """Training could not go on, and its checkpoints are intact. Commands exit with status 1."""


class Diverged(TrainingError):
    """The loss became NaN or infinite."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yields an error, then each that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Returns a sentence that suggests the nearest choice, with a leading space, or nothing if none is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


class Unavailable(Exception):
    """The message gives the cure. The scorer lists it in place of a number."""
