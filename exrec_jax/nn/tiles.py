"""Small products in two common shapes, so that an accelerator tunes a few kernels where it would tune a hundred.

At these sizes it takes about as long to start a product as to do a padded one.
"""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from exrec_jax.nn import backend

_SMALL, _LARGE = 192, 768


def square_for(shape: Sequence[int]) -> int:
    """Returns the side of a common square that holds a matrix."""
    return _SMALL if max(shape) <= _SMALL else -(-max(shape) // _LARGE) * _LARGE


def padded(x: Array, *shape: int) -> Array:
    """Adds zeros. The barrier keeps XLA from fusing them into the next kernel, which would then be one of a kind."""
    return jax.lax.optimization_barrier(jnp.pad(x, [(0, new - old) for new, old in zip(shape, x.shape, strict=True)]))


def unpadded(x: Array, width: int) -> Array:
    return jax.lax.optimization_barrier(x)[..., :width]


def tiled_product(x: Float[Array, "B D"], kernel: Float[Array, "D F"], *_: Any, **__: Any) -> Float[Array, "B F"]:
    """Returns x @ kernel. It takes the place of `dot_general` in Flax's Dense, whose other arguments say no more."""
    if not backend.current().shares_shapes:
        return x @ kernel
    inputs, outputs = kernel.shape
    side = square_for((min(inputs, _LARGE), outputs))
    runs = [slice(start, start + side) for start in range(0, inputs, side)]
    parts = [unpadded(padded(x[:, run], len(x), side) @ padded(kernel[run], side, side), outputs) for run in runs]
    return sum(parts[1:], parts[0])


def tiled_dense(features: int) -> nn.Dense:
    return nn.Dense(features, dot_general=tiled_product)
