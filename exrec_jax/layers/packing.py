"""Moves real tokens between a padded [B, L, ...] array and a dense [N, ...] one, so that padding costs no arithmetic.

Tokens are packed within each device's run of rows, so packing needs no communication.
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int, UInt32

from exrec_jax.batching.batches import Budget

jax.tree_util.register_static(Budget)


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

    def pack(self, x: Array) -> Array:
        rest = x.shape[2:]
        if self.source is not None:
            x = _move(x.reshape(self.groups, -1, *rest), self.source, self.slot)
        return x.reshape(-1, *rest)

    def unpack(self, x: Array) -> Array:
        rest = x.shape[1:]
        if self.source is not None:
            x = _move(x.reshape(self.groups, -1, *rest), self.slot, self.source)
        return x.reshape(*self.mask.shape, *rest)

    def places(self) -> Any:
        """Numbers each packed token by its place in the padded batch, which no packing changes."""
        return self.pack(jnp.arange(self.mask.size, dtype=jnp.uint32).reshape(self.mask.shape))
