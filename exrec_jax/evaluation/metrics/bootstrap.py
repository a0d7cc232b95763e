"""The paired bootstrap: every system is scored on the same resamples of the test rows."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from exrec_jax.evaluation.metrics.row_stats import RowStats

RESAMPLES = 1000
_AT_ONCE = 50


@dataclasses.dataclass(frozen=True)
class Difference:
    """A system's score minus another's, its 95% interval, and the two-sided p-value of there being none."""

    value: float
    low: float
    high: float
    p: float


def resample(stats: Sequence[RowStats], seed: int) -> np.ndarray:
    """Returns a line for each metric: its value, then its value on each of `RESAMPLES` draws of the rows."""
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
