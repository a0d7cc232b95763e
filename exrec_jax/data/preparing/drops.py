"""Counts the rows that the three splits leave out, by reason."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from exrec_jax.data.readers.errors import NeedsPrepareOption

BROKEN = "broken line"
NO_ID = "missing user or item"
NO_RATING = "missing or unreadable rating"
NO_TEXT = "missing text"
NO_TIME = "missing or unreadable date"
NO_SPLIT = "missing or unknown split"
OFF_SCALE = "rating outside the scale"
UNINDEXED = "in no index file"
WITHHELD = "rejected, spam, pending or unpublished"
UNSELECTED = "not marked as --keep asks"
REPLY = "a reply or a question, and no review"
OF_THE_SHOP = "a review of the shop itself"
REPLACED = "repeated, or replaced by a later row"
ANONYMOUS = "anonymous"
NO_CLAUSE = "no feature and opinion found"
SAME_PAIR = "repeated user and item"
SAME_CLAUSE = "repeated user and clause"
RARE_FEATURE = "rare feature"
SPARSE = "user or item with too few reviews"
LATER_COPY = "copy of a review in an earlier split"

_FAULTS = (BROKEN, NO_ID, NO_RATING, NO_TEXT, NO_TIME, NO_SPLIT, OFF_SCALE)
_PLACES_KEPT = 5


@dataclasses.dataclass
class DropCounts:
    """`usual` counts the gaps that shops' exports are full of, such as a rating without words."""

    read: int = 0
    usual: int = 0
    dropped: Counter[str] = dataclasses.field(default_factory=Counter)
    first_lines: dict[str, list[tuple[str, int]]] = dataclasses.field(default_factory=lambda: defaultdict(list))

    def drop(self, reason: str, file: str, line: int, *, usual: bool = False) -> None:
        self.dropped[reason] += 1
        self.usual += usual
        if len(self.first_lines[reason]) < _PLACES_KEPT:
            self.first_lines[reason].append((file, line))

    def drop_all(self, reason: str, file: str, lines: Sequence[int] | np.ndarray) -> None:
        for line in lines[:_PLACES_KEPT]:
            self.drop(reason, file, int(line))
        self.dropped[reason] += len(lines[_PLACES_KEPT:])

    def refuse_if_faulty(self, *, gaps_allowed: bool) -> None:
        """Many faults mean that the file was misread, and the rows that remain may be wrong too.

        A usual gap is such a sign only when it is nearly everywhere, and not even then if `gaps_allowed`.
        """
        faults = sum(self.dropped[reason] for reason in _FAULTS)
        grave = faults - self.usual
        if grave > max(5, 0.2 * self.read) or (grave if gaps_allowed else faults) > 0.9 * self.read:
            raise NeedsPrepareOption(
                f"Too many rows are unusable.\n{self.describe()}\nLook at those lines. If a wrong column was read, "
                "name the right one with --columns. --rating-scale sets the scale, --date-format the spelling of "
                "dates, and --resplit ignores a split column.",
                "--columns",
                "--rating-scale",
                "--date-format",
                "--resplit",
            )

    def describe(self, kept_whole: int | None = None) -> str:
        lines = [f"{self.read:>11,}  rows read"]
        for reason, count in (+self.dropped).items():
            by_file = defaultdict(list)
            for file, line in self.first_lines.get(reason, []):
                by_file[file].append(str(line))
            places = "; ".join(
                f"{file}, line{'s' * (len(numbers) > 1)} {', '.join(numbers)}" for file, numbers in by_file.items()
            )
            more = ", ..." if count > _PLACES_KEPT else ""
            lines.append(f"{count:>11,}  dropped: {reason}" + (f" ({places}{more})" if places else ""))
        if kept_whole is not None:
            lines.append(f"{kept_whole:>11,}  kept whole, whether or not the splits drop them")
        return "\n".join(lines)
