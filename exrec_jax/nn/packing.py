"""Moves real tokens between a padded [B, L, ...] array and a dense [N, ...] one, so that padding costs no arithmetic.

Tokens are packed within each device's run of rows, so packing needs no communication. Dropout is here because
its masks must not depend on how tokens are packed.
"""

import math
import zlib
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Int, PRNGKeyArray, UInt32

from exrec_jax.data.batching.batches import Budget, Conditions, Targets, budget_for
from exrec_jax.nn import backend

jax.tree_util.register_static(Budget)


def choose_budget(batches: np.ndarray, groups: int, conditions: Conditions, targets: Targets | None) -> Budget:
    """Returns what these batches need, or on a backend that does not pack, the one budget that suits any batch."""
    return budget_for(batches, groups, conditions, targets) if backend.current().packs_tokens else Budget(groups)


# Jitted, so that its many calls with one shape are traced once.
@jax.jit
def _gather(x: Array, index: Int[Array, "G N"]) -> Array:
    """Takes rows within each group; a negative index gives zeros."""
    taken = jax.vmap(lambda rows, where: rows.at[where].get(mode="promise_in_bounds"))(x, jnp.maximum(index, 0))
    return jnp.where(jnp.expand_dims(index >= 0, range(2, x.ndim)), taken, jnp.zeros((), x.dtype))


@jax.custom_vjp
def _move(x: Array, index: Int[Array, "G N"], inverse: Int[Array, "G M"]) -> Array:
    return _gather(x, index)


# No row is taken twice, so the gradient is the inverse gather, which is faster than the scatter that JAX would derive.
_move.defvjp(
    lambda x, index, inverse: (_gather(x, index), inverse),
    lambda inverse, gradient: (_gather(gradient, inverse), None, None),
)


class Layout(struct.PyTreeNode):
    """Where the real tokens of a batch lie, and the seed of their dropout (None when not training)."""

    mask: Bool[Array, "B L"]
    source: Int[Array, "G C"] | None
    slot: Int[Array, "G S"] | None
    seed: UInt32[Array, ""] | None
    groups: int = struct.field(pytree_node=False)
    spare: int = struct.field(pytree_node=False, default=0)

    @classmethod
    def of(
        cls, mask: Bool[Array, "B L"], groups: int = 1, capacity: int | None = None, seed: Array | None = None
    ) -> "Layout":
        """`capacity` bounds the real tokens in each of `groups` equal runs of rows."""
        flat = mask.reshape(groups, -1)
        if capacity is None or capacity >= flat.shape[1]:
            return cls(mask, None, None, seed, groups)
        slot = jnp.where(flat, jnp.cumsum(flat, 1) - 1, -1)
        source = jnp.argsort(~flat, axis=1, stable=True)[:, :capacity]
        source = jnp.where(jnp.arange(capacity) < flat.sum(1, keepdims=True), source, -1)
        return cls(mask, source, slot, seed, groups)

    def like_one_longer_by(self, places: int) -> "Layout":
        """Gives each row that many spare places, so that its dense layers share the kernels of a longer text's."""
        return self.replace(spare=places) if self.source is None and backend.current().shares_shapes else self

    def pack(self, x: Array) -> Array:
        rest = x.shape[2:]
        if self.source is not None:
            x = _move(x.reshape(self.groups, -1, *rest), self.source, self.slot)
        elif self.spare:
            x = jnp.pad(x, [(0, 0), (0, self.spare), *[(0, 0)] * len(rest)])
        return x.reshape(-1, *rest)

    def unpack(self, x: Array) -> Array:
        rest = x.shape[1:]
        if self.source is not None:
            x = _move(x.reshape(self.groups, -1, *rest), self.slot, self.source)
        rows, length = self.mask.shape
        return x.reshape(rows, length + self.spare, *rest)[:, :length]

    def places(self) -> Any:
        """Numbers each packed token by its place in the padded batch, which no packing changes."""
        return self.pack(jnp.arange(self.mask.size, dtype=jnp.uint32).reshape(self.mask.shape))


def dropout_seed(key: PRNGKeyArray, train: bool) -> UInt32[Array, ""] | None:
    return jax.random.bits(key, dtype=jnp.uint32) if train else None


def _mix(bits: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """MurmurHash3's finaliser, in which every input bit changes every output bit half of the time."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


class Dropout(nn.Module):
    """Hashes each element's place in the padded batch. Flax's mask would change with the number of devices."""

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
