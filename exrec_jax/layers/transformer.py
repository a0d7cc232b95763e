"""One Transformer for every model here: PETER's post-norm stack, GPT-2's pre-norm one, and BERT's."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from exrec_jax.layers.dropout import Dropout
from exrec_jax.layers.norm import LayerNorm
from exrec_jax.layers.packing import Layout
from exrec_jax.layers.products import project

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": nn.relu,
    "gelu": functools.partial(nn.gelu, approximate=False),
    "gelu_tanh": functools.partial(nn.gelu, approximate=True),
}


@dataclasses.dataclass(frozen=True)
class Architecture:
    layers: int
    width: int
    heads: int
    feed_forward: int
    dropout: float = 0.0
    activation: str = "relu"
    pre_norm: bool = False
    epsilon: float = 1e-5
    cross_attention: bool = False
    dtype: str = "float32"


class KeysValues(NamedTuple):
    keys: Float[Array, "B H K D"]
    values: Float[Array, "B H K D"]


class Memory(NamedTuple):
    """An encoder's output, already projected for each decoder layer."""

    layers: Sequence[KeysValues]
    mask: Bool[Array, "B K"]


class Cache(NamedTuple):
    """Keys and values of the tokens so far. `index` is the next free place, the same in every row."""

    layers: Sequence[KeysValues]
    mask: Bool[Array, "B K"]
    index: Int[Array, ""]  # type: ignore[assignment]

    @classmethod
    def after(cls, layers: Sequence[KeysValues], mask: Bool[Array, "B L"], room: int) -> "Cache":
        """Starts a cache from a prefix, with room for that many more tokens."""
        layers = jax.tree.map(lambda x: jnp.pad(x, ((0, 0), (0, 0), (0, room), (0, 0))), layers)
        return cls(layers, jnp.pad(mask, ((0, 0), (0, room))), jnp.asarray(mask.shape[1]))


def sinusoids(positions: Array, width: int) -> Float[Array, "... D"]:
    """The position code of Vaswani et al. (2017), sines and cosines interleaved."""
    angles = positions[..., None] * np.exp(np.arange(0, width, 2) * -np.log(10_000) / width).astype(np.float32)
    return jnp.stack([jnp.sin(angles), jnp.cos(angles)], -1).reshape(*positions.shape, -1)[..., :width]


def causal(length: int) -> Bool[np.ndarray, "L L"]:
    return np.tril(np.ones((length, length), bool))


class Attention(nn.Module):
    shape: Architecture

    def setup(self) -> None:
        dense = functools.partial(nn.Dense, self.shape.width, dtype=self.shape.dtype)
        self.query, self.value, self.out = dense(), dense(), dense()
        # A bias on keys shifts all of a query's scores alike, so softmax cancels it.
        self.key = dense(use_bias=False)
        self.dropout = Dropout(self.shape.dropout)

    def _heads(self, x: Float[Array, "N D"], layout: Layout) -> Float[Array, "B H L d"]:
        return layout.unpack(x).reshape(*layout.mask.shape, self.shape.heads, -1).swapaxes(1, 2)

    def project(self, x: Float[Array, "N D"], layout: Layout) -> KeysValues:
        return KeysValues(self._heads(self.key(x), layout), self._heads(self.value(x), layout))

    def __call__(
        self, x: Float[Array, "N D"], layout: Layout, seen: KeysValues, mask: Bool[Array, "B Q K"]
    ) -> Float[Array, "N D"]:
        """Scaled dot-product attention (Diffusion-EXR, Eq. 3)."""
        queries = self._heads(self.query(x) * (self.shape.width // self.shape.heads) ** -0.5, layout)
        scores = jnp.einsum("bhqd,bhkd->bhqk", queries, seen.keys).astype(jnp.float32)
        weights = jax.nn.softmax(jnp.where(mask[:, None], scores, -1e30)).astype(queries.dtype)
        mixed = jnp.einsum("bhqk,bhkd->bhqd", self.dropout(weights, layout.seed), seen.values)
        return self.out(layout.pack(mixed.swapaxes(1, 2).reshape(*layout.mask.shape, -1)))


class Block(nn.Module):
    shape: Architecture

    def setup(self) -> None:
        shape, parts = self.shape, 3 if self.shape.cross_attention else 2
        self.attention = Attention(shape)
        if shape.cross_attention:
            self.cross_attention = Attention(shape)
        dense = functools.partial(nn.Dense, dtype=shape.dtype, dot_general=lambda x, w, *_, **__: project(x, w))
        self.expand, self.contract = dense(shape.feed_forward), dense(shape.width)
        self.norm = [LayerNorm(shape.epsilon, shape.dtype) for _ in range(parts)]
        self.dropout = [Dropout(shape.dropout) for _ in range(parts + 1)]

    def __call__(
        self,
        x: Float[Array, "N D"],
        layout: Layout,
        mask: Bool[Array, "B Q K"],
        memory: tuple[KeysValues, Bool[Array, "B M"]] | None,
        cached: tuple[KeysValues, Int[Array, ""]] | None,
    ) -> tuple[Float[Array, "N D"], KeysValues]:
        """Attention, then the feed-forward layers, each with a residual and a norm (Diffusion-EXR, Eqs. 4 and 5)."""
        places = layout.places()

        def enter(part: int, x: Array) -> Array:
            return self.norm[part](x) if self.shape.pre_norm else x

        def leave(part: int, x: Array, update: Array) -> Array:
            x = x + self.dropout[part](update, layout.seed, places)
            return x if self.shape.pre_norm else self.norm[part](x)

        inner = enter(0, x)
        seen = self.attention.project(inner, layout)
        if cached is not None:
            past, index = cached
            seen = jax.tree.map(lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, index, 2), past, seen)
        x = leave(0, x, self.attention(inner, layout, seen, mask))
        if memory is not None:
            x = leave(2, x, self.cross_attention(enter(2, x), layout, memory[0], memory[1][:, None]))
        hidden = _ACTIVATIONS[self.shape.activation](self.expand(enter(1, x)))
        if not self.shape.pre_norm:  # GPT-2, the pre-norm stack, drops nothing here.
            hidden = self.dropout[-1](hidden, layout.seed, places)
        return leave(1, x, self.contract(hidden)), seen


class Transformer(nn.Module):
    shape: Architecture

    def setup(self) -> None:
        self.block = [Block(self.shape) for _ in range(self.shape.layers)]
        self.dropout = Dropout(self.shape.dropout)
        if self.shape.pre_norm:
            self.norm = LayerNorm(self.shape.epsilon, self.shape.dtype)

    def remember(self, encoded: Float[Array, "N D"], layout: Layout) -> Memory:
        return Memory([block.cross_attention.project(encoded, layout) for block in self.block], layout.mask)

    def __call__(
        self, x: Float[Array, "N D"], layout: Layout, pattern: Any = True, memory: Memory | None = None
    ) -> tuple[Float[Array, "N D"], list[KeysValues]]:
        """Runs packed tokens. `pattern` is an [L, L] mask of which place may see which; padding is never seen."""
        return self._run(x, layout, layout.mask[:, None, :] & pattern, memory, None)

    def step(
        self, x: Float[Array, "B D"], cache: Cache, memory: Memory | None = None
    ) -> tuple[Float[Array, "B D"], Cache]:
        """Runs one more token in each row."""
        mask = cache.mask | (jnp.arange(cache.mask.shape[1]) == cache.index)
        x, layers = self._run(x, Layout.of(jnp.ones((len(x), 1), bool)), mask[:, None], memory, cache)
        return x, Cache(layers, mask, cache.index + 1)

    def _run(
        self, x: Array, layout: Layout, mask: Array, memory: Memory | None, cache: Cache | None
    ) -> tuple[Array, list[KeysValues]]:
        x = self.dropout(x.astype(self.shape.dtype), layout.seed, layout.places())
        layers = []
        for number, block in enumerate(self.block):
            remembered = None if memory is None else (memory.layers[number], memory.mask)
            cached = None if cache is None else (cache.layers[number], cache.index)
            x, seen = block(x, layout, mask, remembered, cached)
            layers.append(seen)
        return self.norm(x) if self.shape.pre_norm else x, layers
