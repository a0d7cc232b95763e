"""The paired bootstrap: every system is scored on the same resamples of the test rows."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from exrec_jax.metrics.tally import Tally

RESAMPLES = 1000
_AT_ONCE = 50


@dataclasses.dataclass(frozen=True)
class Difference:
    """A system's score minus another's, its 95% interval, and the two-sided p-value of there being none."""

    value: float
    low: float
    high: float
    p: float


def resample(tallies: Sequence[Tally], seed: int) -> np.ndarray:
    """Returns a line for each tally: its value, then its value on each of `RESAMPLES` draws of the rows."""
    rows = len(tallies[0].terms)
    random = np.random.RandomState(seed)
    values: list[list[float]] = [[tally.finish(tally.terms.sum(axis=0))] for tally in tallies]
    for _ in range(RESAMPLES // _AT_ONCE):
        weights = np.array(
            [np.bincount(random.randint(rows, size=rows), minlength=rows) for _ in range(_AT_ONCE)], float
        )
        for line, tally in zip(values, tallies, strict=True):
            line.extend(map(tally.finish, weights @ tally.terms))
    return np.array(values)


def difference(system: np.ndarray, baseline: np.ndarray) -> Difference:
    """Compares two lines that `resample` gave for the same seed."""
    # Without rounding, the dust of summation would decide the sign between two equal systems.
    gaps = np.round(system - baseline, 9)
    draws = gaps[1:]
    low, high = np.percentile(draws, [2.5, 97.5])
    rarer_side = min(np.sum(draws <= 0), np.sum(draws >= 0))
    return Difference(float(gaps[0]), float(low), float(high), min(1.0, 2 * (int(rarer_side) + 1) / (len(draws) + 1)))
