"""The forward diffusion process and its schedules."""

from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

Schedule = Literal["linear", "cosine", "sqrt"]
_FLOOR = 1e-4


def gammas(schedule: Schedule, steps: int) -> Float[np.ndarray, " T+1"]:
    """Returns gamma(t), the share of signal left at t = 0..steps: 1 at the start and 0.0001 at the end."""
    time = np.linspace(0, 1, steps + 1)
    curves = {
        "linear": _FLOOR ** (time**2),  # A noise rate that grows linearly, as in Ho et al. (2020).
        "cosine": _FLOOR + (1 - _FLOOR) * np.cos(time * np.pi / 2) ** 2,
        "sqrt": _FLOOR + (1 - _FLOOR) * (1 - np.sqrt(time)),
    }
    return curves[schedule].astype(np.float32)


def add_noise(x0: Float[Array, "B L D"], gamma: Float[Array, " B"], key: PRNGKeyArray) -> Float[Array, "B L D"]:
    """Draws X_t given X_0 (Diffusion-EXR, Eq. 6)."""
    signal = gamma[:, None, None]
    return jnp.sqrt(signal) * x0 + jnp.sqrt(1 - signal) * jax.random.normal(key, x0.shape)
