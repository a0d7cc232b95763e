"""A metric's sufficient statistics, row by row, from which come both its value and its paired bootstrap."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

RESAMPLES = 1000
_AT_ONCE = 50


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


@dataclasses.dataclass(frozen=True)
class Difference:
    """A system's score minus another's, its 95% interval, and the two-sided p-value of there being none."""

    value: float
    low: float
    high: float
    p: float


def resample(stats: Sequence[RowStats], seed: int) -> np.ndarray:
    """Returns a line for each metric: its value, then its value on each of `RESAMPLES` draws that all share."""
    rows = len(stats[0].terms)
    random = np.random.RandomState(seed)
    values: list[list[float]] = [[metric.finish(metric.terms.sum(axis=0))] for metric in stats]
    for _ in range(RESAMPLES // _AT_ONCE):
        weights = np.array(
            [np.bincount(random.randint(rows, size=rows), minlength=rows) for _ in range(_AT_ONCE)], float
        )
        for line, metric in zip(values, stats, strict=True):
            line.extend(map(metric.finish, weights @ metric.terms))
    return np.array(values)


def difference(system: np.ndarray, baseline: np.ndarray) -> Difference:
    """Compares two lines that `resample` gave for the same seed."""
    # Without rounding, the dust of summation would decide the sign between two equal systems.
    gaps = np.round(system - baseline, 9)
    draws = gaps[1:]
    low, high = np.percentile(draws, [2.5, 97.5])
    rarer_side = min(np.sum(draws <= 0), np.sum(draws >= 0))
    return Difference(float(gaps[0]), float(low), float(high), min(1.0, 2 * (int(rarer_side) + 1) / (len(draws) + 1)))
