"""Ratings into and out of a network."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from exrec_jax.nn.tiles import tiled_dense


class RatingHead(nn.Module):
    """Hidden layers, then one number (Diffusion-EXR, Eq. 7, with one layer)."""

    width: int
    layers: int = 1
    activation: Callable[[Array], Array] = nn.sigmoid

    @nn.compact
    def __call__(self, x: Float[Array, "B D"]) -> Float[Array, " B"]:
        for _ in range(self.layers):
            x = self.activation(tiled_dense(self.width)(x))
        return nn.Dense(1, kernel_init=nn.initializers.variance_scaling(0.1, "fan_in", "uniform"))(x)[:, 0]


class RatingEmbedding(nn.Module):
    """Five vectors along the scale. A rating between two of them mixes them linearly."""

    width: int
    std: float = 1.0

    @nn.compact
    def __call__(self, share_of_scale: Float[Array, " B"]) -> Float[Array, "B D"]:
        levels = self.param("levels", nn.initializers.normal(self.std), (5, self.width))
        return (nn.relu(1 - jnp.abs(4 * share_of_scale[:, None] - jnp.arange(5)))[..., None] * levels).sum(1)
