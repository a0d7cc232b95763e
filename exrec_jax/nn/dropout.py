"""Dropout whose mask is a hash of each element's place in the padded batch.

Flax's Dropout draws its mask by shape, which would change with packing, and so with the number of devices.
"""

import math
import zlib

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, UInt32


def dropout_seed(key: PRNGKeyArray, train: bool) -> UInt32[Array, ""] | None:
    return jax.random.bits(key, dtype=jnp.uint32) if train else None


def _mix(bits: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """MurmurHash3's finaliser, in which every input bit changes every output bit half of the time."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


class Dropout(nn.Module):
    rate: float

    def __call__(self, x: Array, seed: Array | None, places: UInt32[Array, " N"] | None = None) -> Array:
        """`places` numbers the rows of `x`. Without a seed nothing is dropped."""
        if seed is None or self.rate == 0:
            return x
        if places is None:
            places = jnp.arange(len(x), dtype=jnp.uint32)
        site = np.uint32(zlib.crc32("/".join(self.path).encode()))
        rows = _mix(_mix(seed ^ site) + places).reshape(-1, *[1] * (x.ndim - 1))
        columns = jnp.arange(math.prod(x.shape[1:]), dtype=jnp.uint32).reshape(x.shape[1:])
        keep = _mix(rows + columns * np.uint32(0x9E3779B9)) >= np.uint32(self.rate * 2**32)
        return jnp.where(keep, x * (1 / (1 - self.rate)), 0)
