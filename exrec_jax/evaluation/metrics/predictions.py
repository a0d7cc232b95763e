"""A system's output, as the scorer takes it."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

from exrec_jax.system.errors import InputError


@dataclasses.dataclass(frozen=True)
class Predictions:
    """Columns of equal length. One that is None was not given. An empty explanation is a declined one.

    `displays` are the explanations as they were shown, with capitals and normal spacing.
    """

    references: Sequence[str]
    explanations: Sequence[str]
    items: Sequence[str] | None = None
    features: Sequence[str] | None = None
    ratings: Sequence[float] | None = None
    predicted_ratings: Sequence[float] | None = None
    users: Sequence[str] | None = None
    displays: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name, column in vars(self).items():
            if column is not None and len(column) != len(self.references):
                raise InputError(
                    f"There are {len(self.references)} references but {len(column)} {name}: give one for each row."
                )
        if not self.references:
            raise InputError("There is nothing to score: give at least one reference and its explanation.")

    @classmethod
    def from_rows(cls, rows: Sequence[Mapping[str, Any]]) -> Self:
        """Reads rows like those of predictions.jsonl. A gap drops its column: a score of some rows would mislead."""

        def numbers(key: str) -> list[float] | None:
            values = [row.get(key) for row in rows]
            return (
                [float(row[key]) for row in rows] if all(v is not None and math.isfinite(v) for v in values) else None
            )

        def labels(key: str) -> list[str] | None:
            return [row[key] for row in rows] if all(row.get(key) is not None for row in rows) else None

        explanations = ["" if row.get("declined") else row["explanation"] for row in rows]
        return cls(
            references=[row["reference"] for row in rows],
            explanations=explanations,
            items=labels("item"),
            features=[row.get("feature") or "" for row in rows],
            ratings=numbers("rating"),
            predicted_ratings=numbers("predicted_rating"),
            users=labels("user"),
            displays=[
                text.strip() and (row.get("display") or text) for row, text in zip(rows, explanations, strict=True)
            ],
        )
