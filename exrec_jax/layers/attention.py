"""Scaled dot-product attention (Diffusion-EXR, Eq. 3), within a text and from a text to an encoder's output."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from exrec_jax.layers.dropout import Dropout
from exrec_jax.layers.packing import Layout
from exrec_jax.layers.products import Dense, apply_each


class KeysValues(NamedTuple):
    keys: Float[Array, "B H K d"]
    values: Float[Array, "B H K d"]


class Memory(NamedTuple):
    """An encoder's output, and which places of it are real."""

    vectors: Float[Array, "B K D"]
    mask: Bool[Array, "B K"]


class _Attention(nn.Module):
    width: int
    heads: int
    dropout_rate: float
    dtype: str

    def setup(self) -> None:
        dense = functools.partial(Dense, self.width, self.width, self.dtype)
        self.query, self.value, self.out = dense(), dense(), dense()
        # A bias on keys shifts all of a query's scores alike, so softmax cancels it.
        self.key = dense(use_bias=False)
        self.dropout = Dropout(self.dropout_rate)

    def _weigh(self, scores: Float[Array, "B H Q K"], mask: Bool[Array, "B Q K"], layout: Layout) -> Array:
        scores = scores.astype(jnp.float32) * (self.width // self.heads) ** -0.5
        return self.dropout(jax.nn.softmax(jnp.where(mask[:, None], scores, -1e30)).astype(self.dtype), layout.seed)

    def _by_head(self, x: Array) -> Array:
        return x.reshape(*x.shape[:-1], self.heads, -1)


class SelfAttention(_Attention):
    def __call__(
        self,
        x: Float[Array, "N D"],
        layout: Layout,
        mask: Bool[Array, "B Q K"],
        cached: tuple[KeysValues, Int[Array, ""]] | None,
    ) -> tuple[Float[Array, "N D"], KeysValues]:
        """`cached` holds the earlier tokens' keys and values, and the place for this one's."""
        parts = apply_each((self.query, self.key, self.value), x)
        queries, *own = (self._by_head(layout.unpack(part)).swapaxes(1, 2) for part in parts)
        seen = KeysValues(*own)
        if cached is not None:
            past, index = cached
            seen = jax.tree.map(lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, index, 2), past, seen)
        weights = self._weigh(jnp.einsum("bhqd,bhkd->bhqk", queries, seen.keys), mask, layout)
        mixed = jnp.einsum("bhqk,bhkd->bhqd", weights, seen.values)
        return self.out(layout.pack(mixed.swapaxes(1, 2).reshape(*layout.mask.shape, -1))), seen


class CrossAttention(_Attention):
    """Projects no keys or values, since a memory is about ten times as long as the text that reads it.

    The answer is the same: q . (m K) = (K q) . m, and the sum of w (m V + b) is (the sum of w m) V + (the sum of w) b.
    """

    def __call__(self, x: Float[Array, "N D"], layout: Layout, memory: Memory) -> Float[Array, "N D"]:
        key, value = (self._by_head(dense.kernel.astype(self.dtype)) for dense in (self.key, self.value))
        queries = layout.unpack(jnp.einsum("nhd,ehd->nhe", self._by_head(self.query(x)), key))
        # With the memory on the left, a CPU reads it in place.
        scores = jnp.einsum("bke,bqhe->bkqh", memory.vectors, queries).transpose(0, 3, 2, 1)
        weights = self._weigh(scores, memory.mask[:, None], layout).swapaxes(1, 2)
        mixed = jnp.einsum("nhe,ehd->nhd", layout.pack(jnp.einsum("bqhk,bke->bqhe", weights, memory.vectors)), value)
        # After dropout, the weights no longer sum to one.
        mixed += layout.pack(weights.sum(-1, keepdims=True)) * self._by_head(self.value.bias.astype(self.dtype))
        return self.out(mixed.reshape(x.shape))
