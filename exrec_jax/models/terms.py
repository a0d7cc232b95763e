"""Loss terms, from sums and counts to means."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from exrec_jax.models.interface import Terms


def weighted(means: Mapping[str, Any], weights: Mapping[str, float]) -> Any:
    return sum(weight * means[name] for name, weight in weights.items())


def mean_terms(batches: list[Terms]) -> dict[str, float]:
    """Fetches the terms of several batches from the devices, and divides their sums by their counts."""
    sums = jax.tree.map(lambda *parts: np.sum(parts, dtype=np.float64), *jax.device_get(batches))
    return {name: float(term.total / max(term.count, 1)) for name, term in sums.items()}
