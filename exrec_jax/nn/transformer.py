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

from exrec_jax.nn.attention import CrossAttention, KeysValues, Memory, SelfAttention
from exrec_jax.nn.dropout import Dropout
from exrec_jax.nn.norm import LayerNorm
from exrec_jax.nn.packing import Layout
from exrec_jax.nn.products import Dense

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


def sinusoids(count: int, width: int) -> Float[Array, "count D"]:
    """The position code of Vaswani et al. (2017), sines and cosines interleaved.

    It is a constant, because XLA would compute each sine again for every row that it is added to.
    """
    angles = np.outer(np.arange(count), np.exp(np.arange(0, width, 2) * -np.log(10_000) / width))
    return jnp.asarray(np.stack([np.sin(angles), np.cos(angles)], -1).reshape(count, -1)[:, :width], jnp.float32)


def causal_mask(length: int) -> Bool[np.ndarray, "L L"]:
    return np.tril(np.ones((length, length), bool))


class Block(nn.Module):
    shape: Architecture

    def setup(self) -> None:
        shape, parts = self.shape, 3 if self.shape.cross_attention else 2
        sizes = (shape.width, shape.heads, shape.dropout, shape.dtype)
        self.attention = SelfAttention(*sizes)
        if shape.cross_attention:
            self.cross_attention = CrossAttention(*sizes)
        self.expand = Dense(shape.width, shape.feed_forward, shape.dtype)
        self.contract = Dense(shape.feed_forward, shape.width, shape.dtype)
        self.norm = [LayerNorm(shape.epsilon, shape.dtype) for _ in range(parts)]
        self.dropout = [Dropout(shape.dropout) for _ in range(parts + 1)]

    def __call__(
        self,
        x: Float[Array, "N D"],
        layout: Layout,
        mask: Bool[Array, "B Q K"],
        memory: Memory | None,
        cached: tuple[KeysValues, Int[Array, ""]] | None,
    ) -> tuple[Float[Array, "N D"], KeysValues]:
        """Attention, then the feed-forward layers, each with a residual and a norm (Diffusion-EXR, Eqs. 4 and 5)."""
        places = layout.places()

        def enter(part: int, x: Array) -> Array:
            return self.norm[part](x) if self.shape.pre_norm else x

        def leave(part: int, x: Array, update: Array) -> Array:
            x = x + self.dropout[part](update, layout.seed, places)
            return x if self.shape.pre_norm else self.norm[part](x)

        update, keys_values = self.attention(enter(0, x), layout, mask, cached)
        x = leave(0, x, update)
        if memory is not None:
            x = leave(2, x, self.cross_attention(enter(2, x), layout, memory))
        hidden = _ACTIVATIONS[self.shape.activation](self.expand(enter(1, x)))
        if not self.shape.pre_norm:  # GPT-2, the pre-norm stack, drops nothing here.
            hidden = self.dropout[-1](hidden, layout.seed, places)
        return leave(1, x, self.contract(hidden)), keys_values


class Transformer(nn.Module):
    shape: Architecture

    def setup(self) -> None:
        self.block = [Block(self.shape) for _ in range(self.shape.layers)]
        self.dropout = Dropout(self.shape.dropout)
        if self.shape.pre_norm:
            self.norm = LayerNorm(self.shape.epsilon, self.shape.dtype)

    def __call__(
        self, x: Float[Array, "N D"], layout: Layout, visible: Any = True, memory: Memory | None = None
    ) -> tuple[Float[Array, "N D"], list[KeysValues]]:
        """Runs packed tokens. `visible` is an [L, L] mask of which place may see which; padding is never seen."""
        return self._run(x, layout, layout.mask[:, None, :] & visible, memory, None)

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
            cached = None if cache is None else (cache.layers[number], cache.index)
            x, keys_values = block(x, layout, mask, memory, cached)
            layers.append(keys_values)
        return self.norm(x) if self.shape.pre_norm else x, layers
