"""Scaled dot-product attention (Diffusion-EXR, Eq. 3), within a text and from a text to an encoder's output.

Flax's attention takes no packed tokens, and shapes its kernels by head, unlike those that runs and GPT-2 store. cuDNN's
fused one is left out: as JAX offers it, it drops no attention weights, which every Transformer here does in training,
and before the H100 it takes no head wider than 128 (PETER's are 256).
"""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from exrec_jax.nn import backend
from exrec_jax.nn.dropout import Dropout
from exrec_jax.nn.packing import Layout
from exrec_jax.nn.products import Dense, apply_each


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

    def _attention_weights(self, scores: Float[Array, "B H Q K"], mask: Bool[Array, "B Q K"], layout: Layout) -> Array:
        scores = scores.astype(jnp.float32) * (self.width // self.heads) ** -0.5
        return self.dropout(jax.nn.softmax(jnp.where(mask[:, None], scores, -1e30)).astype(self.dtype), layout.seed)

    def _by_head(self, x: Array) -> Array:
        return x.reshape(*x.shape[:-1], self.heads, -1)

    def _attend(self, queries: Float[Array, "N D"], kv: KeysValues, mask: Array, layout: Layout) -> Array:
        scores = jnp.einsum("bhqd,bhkd->bhqk", self._heads_first(layout.unpack(queries)), kv.keys)
        mixed = jnp.einsum("bhqk,bhkd->bhqd", self._attention_weights(scores, mask, layout), kv.values)
        return self.out(layout.pack(mixed.swapaxes(1, 2).reshape(*layout.mask.shape, -1)))

    def _heads_first(self, x: Float[Array, "B L D"]) -> Float[Array, "B H L d"]:
        return self._by_head(x).swapaxes(1, 2)


class SelfAttention(_Attention):
    def __call__(
        self,
        x: Float[Array, "N D"],
        layout: Layout,
        mask: Bool[Array, "B Q K"],
        cached: tuple[KeysValues, Int[Array, ""]] | None,
    ) -> tuple[Float[Array, "N D"], KeysValues]:
        """`cached` holds the earlier tokens' keys and values, and the place for this one's."""
        queries, *own = apply_each((self.query, self.key, self.value), x)
        kv = KeysValues(*(self._heads_first(layout.unpack(part)) for part in own))
        if cached is not None:
            past, index = cached
            kv = jax.tree.map(lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, index, 2), past, kv)
        return self._attend(queries, kv, mask, layout), kv


class CrossAttention(_Attention):
    def __call__(self, x: Float[Array, "N D"], layout: Layout, memory: Memory) -> Float[Array, "N D"]:
        if not backend.current().shares_shapes or layout.mask.shape[1] == 1:
            return self._without_keys_or_values(x, layout, memory)
        # These products have the shapes of the encoder's own.
        parts = apply_each((self.key, self.value), memory.vectors.reshape(memory.mask.size, -1))
        kv = KeysValues(*(self._heads_first(part.reshape(memory.vectors.shape)) for part in parts))
        return self._attend(self.query(x), kv, memory.mask[:, None], layout)

    def _without_keys_or_values(self, x: Float[Array, "N D"], layout: Layout, memory: Memory) -> Float[Array, "N D"]:
        """Projects the text instead of the memory, which is about ten times as long.

        The answer is the same: q . (m K) = (K q) . m, and the sum of w (m V + b) is (sum of w m) V + (sum of w) b.
        """
        key, value = (self._by_head(dense.kernel.astype(self.dtype)) for dense in (self.key, self.value))
        queries = layout.unpack(jnp.einsum("nhd,ehd->nhe", self._by_head(self.query(x)), key))
        # With the memory on the left, a CPU reads it in place.
        scores = jnp.einsum("bke,bqhe->bkqh", memory.vectors, queries).transpose(0, 3, 2, 1)
        weights = self._attention_weights(scores, memory.mask[:, None], layout).swapaxes(1, 2)
        mixed = jnp.einsum("nhe,ehd->nhd", layout.pack(jnp.einsum("bqhk,bke->bqhe", weights, memory.vectors)), value)
        # After dropout, the weights no longer sum to one.
        mixed += layout.pack(weights.sum(-1, keepdims=True)) * self._by_head(self.value.bias.astype(self.dtype))
        return self.out(mixed.reshape(x.shape))
