"""A metric's sufficient statistics, row by row, so that the same code gives its value and its bootstrap."""

import dataclasses
from collections.abc import Callable

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class RowStats:
    """`terms` has a line for each row; `finish` turns the sums of its columns into the score."""

    terms: np.ndarray
    finish: Callable[[np.ndarray], float]

    @property
    def value(self) -> float:
        # Rounding removes the dust of summation, so that a constant sentence's lift is 0 and not -1e-15.
        return round(float(self.finish(self.terms.sum(axis=0))), 10) + 0.0


def mean_of(values: np.ndarray, *, counted: np.ndarray | None = None, power: float = 1.0) -> RowStats:
    """The mean of `values` over the `counted` rows, raised to `power`."""
    weights = np.ones(len(values)) if counted is None else counted.astype(float)
    return RowStats(
        np.column_stack([values * weights, weights]), lambda sums: (sums[0] / sums[1]) ** power if sums[1] else 0.0
    )


def mean_of_known(values: np.ndarray) -> RowStats:
    """The mean of the values that are not NaN."""
    return mean_of(np.nan_to_num(values), counted=np.isfinite(values))
