"""Counts the rows that preparation drops, by reason."""

import dataclasses
from collections import Counter, defaultdict

BROKEN = "broken line"
NO_ID = "missing user or item"
NO_RATING = "missing or unreadable rating"
NO_TEXT = "missing text"
NO_TIME = "missing or unreadable date"
NO_SPLIT = "missing or unknown split"
OFF_SCALE = "rating outside the scale"
UNINDEXED = "in no index file"
NO_CLAUSE = "no feature and opinion found"
SAME_PAIR = "repeated user and item"
SAME_CLAUSE = "repeated user and clause"
RARE_FEATURE = "rare feature"
SPARSE = "user or item with too few reviews"
LATER_COPY = "copy of a review in an earlier split"

FAULTS = (BROKEN, NO_ID, NO_RATING, NO_TEXT, NO_TIME, NO_SPLIT, OFF_SCALE)
_PLACES_KEPT = 5


@dataclasses.dataclass
class DropCounts:
    read: int = 0
    dropped: Counter[str] = dataclasses.field(default_factory=Counter)
    first_lines: dict[str, list[tuple[str, int]]] = dataclasses.field(default_factory=lambda: defaultdict(list))

    def drop(self, reason: str, file: str, line: int) -> None:
        self.dropped[reason] += 1
        if len(self.first_lines[reason]) < _PLACES_KEPT:
            self.first_lines[reason].append((file, line))

    def describe(self) -> str:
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
        return "\n".join(lines)
