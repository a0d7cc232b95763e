"""One Transformer, which an `Architecture` turns into PETER's, GPT-2, BERT and its kin, Llama or T5.

Flax's attention takes no packed tokens, and shapes its kernels by head, unlike those that runs and checkpoints store.
cuDNN's fused one is left out: as JAX offers it, it drops no attention weights, which the papers' models do in training,
and before the H100 it takes no head wider than 128 (PETER's are 256).
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from exrec_jax.nn import backend
from exrec_jax.nn.layers import Dense, LayerNorm, apply_each
from exrec_jax.nn.packing import Dropout, Layout

_HIDDEN = -1e30
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": nn.relu,
    # Flax's exact GELU goes through erfc, which takes a CPU twice as long.
    "gelu": lambda x: x * (0.5 + 0.5 * jax.lax.erf(x.astype(jnp.float32) * 0.5**0.5)).astype(x.dtype),
    "gelu_tanh": functools.partial(nn.gelu, approximate=True),
    "silu": nn.silu,
}


@dataclasses.dataclass(frozen=True)
class RelativePositions:
    """Puts a query's place minus a key's in one of `buckets`: exact when near, then logarithmic up to `reach`."""

    buckets: int
    reach: int
    disentangled: bool = False  # A bucket has a vector, as in DeBERTa, and not a bias for each head, as in MPNet.
    causal: bool = False  # No key lies ahead, so all the buckets go to those behind, as in T5's decoder.

    def buckets_of(self, offsets: Int[np.ndarray, " O"]) -> Int[np.ndarray, " O"]:
        if self.causal:
            return RelativePositions(2 * self.buckets, self.reach).buckets_of(np.maximum(offsets, 0))
        exact, half, distance = self.buckets // 4, self.buckets // 2, np.abs(offsets)
        doublings = np.log2(np.maximum(distance, exact) / exact)
        if self.disentangled:
            far = exact + np.ceil(doublings / np.log2((self.reach - 1) / exact) * (exact - 1))
            return (half + np.sign(offsets) * np.minimum(distance, far)).astype(int).clip(0, self.buckets - 1)
        far = exact + np.floor(doublings / np.log2(self.reach / exact) * exact).astype(int)
        return np.where(distance < exact, distance, np.minimum(far, half - 1)) + half * (offsets < 0)


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The defaults are those of Vaswani et al. (2017), which PETER follows."""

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
    float32_states: bool = False  # Only the dense layers' operands are rounded to `dtype`.
    inner_dropout: bool = True  # Also drops between the feed-forward layers.
    gated: bool = False  # The activation scales a second projection (Shazeer, 2020).
    rms_norm: bool = False
    bias: bool = True
    key_heads: int | None = None  # Fewer than `heads` where several share their keys and values.
    head_width: int | None = None  # width / heads unless given.
    attention_scale: float | None = None  # head_width ** -0.5 unless given.
    rotary: tuple[float, ...] = ()  # The radians that each pair of a head's dimensions turns for each position.
    relative: RelativePositions | None = None
    lora_rank: int = 0  # Above 0, queries and values get adapters, and the kernels, which stay fixed, are bfloat16.

    @property
    def state_dtype(self) -> str:
        return "float32" if self.float32_states else self.dtype

    @property
    def key_bias(self) -> bool:
        """A bias on keys shifts all of a query's scores alike, so softmax cancels it, unless keys meet positions."""
        return self.relative is not None and self.relative.disentangled

    def dense(self, inputs: int, outputs: int, bias: bool = True, adapted: bool = False) -> Dense:
        stored, rank = "bfloat16" if self.lora_rank else "float32", self.lora_rank if adapted else 0
        return Dense(inputs, outputs, self.dtype, self.bias and bias, self.float32_states, stored, rank)

    def norm(self) -> nn.Module:
        return (nn.RMSNorm if self.rms_norm else LayerNorm)(self.epsilon, self.state_dtype)


class KeysValues(NamedTuple):
    keys: Float[Array, "B H K d"]
    values: Float[Array, "B H K d"]


class Memory(NamedTuple):
    """An encoder's output, and which places of it are real."""

    vectors: Float[Array, "B K D"]
    mask: Bool[Array, "B K"]


class Cache(NamedTuple):
    """Keys and values of the tokens so far. `index` is the next free place, the same in every row."""

    layers: Any  # A `KeysValues` for each layer, stacked into one if the layers' parameters are.
    mask: Bool[Array, "B K"]
    index: Int[Array, ""]  # type: ignore[assignment]

    @classmethod
    def after(cls, layers: Any, mask: Bool[Array, "B L"], room: int) -> "Cache":
        """Starts a cache from a prefix, with room for that many more tokens."""
        layers = jax.tree.map(lambda x: jnp.pad(x, [*[(0, 0)] * (x.ndim - 2), (0, room), (0, 0)]), layers)
        return cls(layers, jnp.pad(mask, ((0, 0), (0, room))), jnp.asarray(mask.shape[1]))

    def emptied(self, room: int) -> "Cache":
        return self.after(jax.tree.map(lambda x: x[..., :0, :], self.layers), self.mask[:, :0], room)


class _Context(NamedTuple):
    """What every layer of one call reads."""

    layout: Layout
    masks: list[Bool[Array, "B Q K"]]  # For each cache of the past, and last for the call's own keys.
    index: Any  # The first query's place among the call's own keys.
    turns: tuple[Array, Array] | None  # The cosines and sines of rotary positions.
    relative: Float[Array, "2*K-1 _"] | None  # A row for each offset from 1 - K to K - 1.
    memory: Memory | None
    first_only: bool = False  # After attention, go on with each row's first token alone.


def sinusoids(count: int, width: int) -> Float[Array, "count D"]:
    """The position code of Vaswani et al. (2017), sines and cosines interleaved.

    It is a constant, because XLA would compute each sine again for every row that it is added to.
    """
    angles = np.outer(np.arange(count), np.exp(np.arange(0, width, 2) * -np.log(10_000) / width))
    return jnp.asarray(np.stack([np.sin(angles), np.cos(angles)], -1).reshape(count, -1)[:, :width], jnp.float32)


def causal_mask(length: int) -> Bool[np.ndarray, "L L"]:
    return np.tril(np.ones((length, length), bool))


def _rotate(x: Float[Array, "B H L d"], cos: Array, sin: Array) -> Float[Array, "B H L d"]:
    """Rotary positions (Su et al., 2021). Hugging Face's checkpoints pair each dimension with the one d/2 further."""
    first, second = jnp.split(x, 2, -1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1).astype(x.dtype)


class _Attention(nn.Module):
    """Scaled dot-product attention (Diffusion-EXR, Eq. 3)."""

    shape: Architecture

    def setup(self) -> None:
        shape = self.shape
        self.head_width = shape.head_width or shape.width // shape.heads
        self.scale = shape.attention_scale or self.head_width**-0.5
        queries, keys = shape.heads * self.head_width, (shape.key_heads or shape.heads) * self.head_width
        self.query, self.out = shape.dense(shape.width, queries, adapted=True), shape.dense(queries, shape.width)
        self.key = shape.dense(shape.width, keys, shape.key_bias)
        self.value = shape.dense(shape.width, keys, adapted=True)
        self.dropout = Dropout(shape.dropout)

    def _by_head(self, x: Array) -> Array:
        return x.reshape(*x.shape[:-1], -1, self.head_width)

    def _heads_first(self, x: Float[Array, "B L D"]) -> Float[Array, "B H L d"]:
        return self._by_head(x).swapaxes(1, 2)

    def _weights(self, scores: Float[Array, "B H Q K"], mask: Array, layout: Layout, bias: Any = 0) -> Array:
        scores = jnp.where(mask[:, None], scores.astype(jnp.float32) * self.scale + bias, _HIDDEN)
        return self.dropout(jax.nn.softmax(scores).astype(self.shape.state_dtype), layout.seed)

    def _attend(self, queries: Array, kv: KeysValues, mask: Array, layout: Layout, bias: Any = 0) -> Array:
        def by_key_head(x: Array) -> Array:
            return x.reshape(*kv.keys.shape[:2], -1, x.shape[-1])

        scores = jnp.einsum("bhqd,bhkd->bhqk", by_key_head(queries), kv.keys).reshape(*queries.shape[:3], -1)
        weights = by_key_head(self._weights(scores, mask, layout, bias))
        return jnp.einsum("bhqk,bhkd->bhqd", weights, kv.values).reshape(queries.shape)

    def _joined(self, mixed: Float[Array, "B H Q d"], layout: Layout) -> Float[Array, "N D"]:
        return self.out(layout.pack(mixed.swapaxes(1, 2).reshape(*layout.mask.shape, -1)))


class SelfAttention(_Attention):
    def __call__(
        self, x: Float[Array, "N D"], context: _Context, past: Sequence[KeysValues], cached: KeysValues | None
    ) -> tuple[Float[Array, "N D"], KeysValues]:
        """Attends to `past`, which is only read, and to `cached` with these tokens' keys and values written into it."""
        layout, parts = context.layout, apply_each((self.query, self.key, self.value), x)
        queries, keys, values = (self._heads_first(layout.unpack(part)) for part in parts)
        if context.turns is not None:
            queries, keys = _rotate(queries, *context.turns), _rotate(keys, *context.turns)
        kv = KeysValues(keys, values)
        if cached is not None:
            kv = jax.tree.map(lambda a, b: jax.lax.dynamic_update_slice_in_dim(a, b, context.index, 2), cached, kv)
        if past:
            return self._joined(self._attend_in_parts(queries, [*past, kv], context.masks), layout), kv
        bias = 0 if context.relative is None else self._relative_bias(queries, kv.keys, context.relative, context.index)
        return self._joined(self._attend(queries, kv, context.masks[-1], layout, bias), layout), kv

    def _relative_bias(self, queries: Array, keys: Array, relative: Array, index: Any) -> Float[Array, "... H Q K"]:
        query, key = jnp.arange(queries.shape[2])[:, None], jnp.arange(keys.shape[2])
        offset = index + query - key + len(key) - 1
        if not self.shape.key_bias:
            return relative.T[:, offset]
        # Content to position, and position to content (He et al., 2021, Eq. 4).
        to_position = jnp.einsum("bhqd,ohd->bhqo", queries, self._by_head(self.key(relative)))
        to_content = jnp.einsum("bhkd,ohd->bhko", keys, self._by_head(self.query(relative)))
        return (to_position[..., query, offset] + to_content[..., key, offset]) * self.scale

    def _attend_in_parts(self, queries: Array, parts: Sequence[KeysValues], masks: Sequence[Array]) -> Array:
        """Takes one softmax over several arrays of keys, of which one with a single row serves every row.

        Joining the keys would copy a shared prompt for every row at every step. Joining only the scores, for
        `jax.nn.softmax`, takes a CPU three times as long as this.
        """
        grouped = queries.reshape(len(queries), parts[0].keys.shape[1], -1, *queries.shape[2:]) * self.scale
        scores = [
            jnp.where(mask[:, None], jnp.einsum("bhgqd,bhkd->hbgqk", grouped, kv.keys).astype(jnp.float32), _HIDDEN)
            for kv, mask in zip(parts, masks, strict=True)
        ]
        highest = functools.reduce(jnp.maximum, [part.max(-1, keepdims=True) for part in scores])
        weights = [jnp.exp(part - highest) for part in scores]
        mixed = sum(jnp.einsum("hbgqk,bhkd->hbgqd", w, kv.values) for w, kv in zip(weights, parts, strict=True))
        return jnp.swapaxes(mixed / sum(w.sum(-1, keepdims=True) for w in weights), 0, 1).reshape(queries.shape)


class CrossAttention(_Attention):
    def __call__(self, x: Float[Array, "N D"], layout: Layout, memory: Memory) -> Float[Array, "N D"]:
        if not backend.current().shares_shapes or layout.mask.shape[1] == 1:
            return self._without_keys_or_values(x, layout, memory)
        # These products have the shapes of the encoder's own.
        parts = apply_each((self.key, self.value), memory.vectors.reshape(memory.mask.size, -1))
        kv = KeysValues(*(self._heads_first(part.reshape(*memory.mask.shape, -1)) for part in parts))
        queries = self._heads_first(layout.unpack(self.query(x)))
        return self._joined(self._attend(queries, kv, memory.mask[:, None], layout), layout)

    def _without_keys_or_values(self, x: Float[Array, "N D"], layout: Layout, memory: Memory) -> Float[Array, "N D"]:
        """Projects the text instead of the memory, which is about ten times as long.

        The answer is the same: q . (m K) = (K q) . m, and the sum of w (m V + b) is (sum of w m) V + (sum of w) b.
        """
        dtype = self.shape.state_dtype
        key, value = (self._by_head(dense.whole_kernel().astype(dtype)) for dense in (self.key, self.value))
        queries = layout.unpack(jnp.einsum("nhd,ehd->nhe", self._by_head(self.query(x)), key))
        # With the memory on the left, a CPU reads it in place.
        scores = jnp.einsum("bke,bqhe->bkqh", memory.vectors, queries).transpose(0, 3, 2, 1)
        weights = self._weights(scores, memory.mask[:, None], layout).swapaxes(1, 2)
        mixed = jnp.einsum("nhe,ehd->nhd", layout.pack(jnp.einsum("bqhk,bke->bqhe", weights, memory.vectors)), value)
        if self.shape.bias:  # After dropout, the weights no longer sum to one.
            mixed += layout.pack(weights.sum(-1, keepdims=True)) * self._by_head(self.value.bias.astype(dtype))
        return self.out(mixed.reshape(len(x), -1))


class Block(nn.Module):
    shape: Architecture

    def setup(self) -> None:
        shape, parts = self.shape, 3 if self.shape.cross_attention else 2
        self.attention = SelfAttention(shape)
        if shape.cross_attention:
            self.cross_attention = CrossAttention(shape)
        if shape.gated:
            self.gate = shape.dense(shape.width, shape.feed_forward)
        self.expand = shape.dense(shape.width, shape.feed_forward)
        self.contract = shape.dense(shape.feed_forward, shape.width)
        self.norm = [shape.norm() for _ in range(parts)]
        self.dropout = [Dropout(shape.dropout) for _ in range(parts + 1)]

    def __call__(
        self, x: Float[Array, "N D"], context: _Context, past: Sequence[KeysValues], cached: KeysValues | None
    ) -> tuple[Float[Array, "N D"], KeysValues]:
        """Attention, then the feed-forward layers, each with a residual and a norm (Diffusion-EXR, Eqs. 4 and 5)."""
        shape, layout = self.shape, context.layout
        places, activation = layout.places(), _ACTIVATIONS[shape.activation]

        def enter(part: int, x: Array) -> Array:
            return self.norm[part](x) if shape.pre_norm else x

        def leave(part: int, x: Array, update: Array) -> Array:
            x = x + self.dropout[part](update, layout.seed, places)
            return x if shape.pre_norm else self.norm[part](x)

        update, keys_values = self.attention(enter(0, x), context, past, cached)
        if context.first_only:
            x, update, places = (layout.unpack(part)[:, 0] for part in (x, update, places))
        x = leave(0, x, update)
        if context.memory is not None:
            x = leave(2, x, self.cross_attention(enter(2, x), layout, context.memory))
        if shape.gated:
            gate, hidden = apply_each((self.gate, self.expand), enter(1, x))
            hidden *= activation(gate)
        else:
            hidden = activation(self.expand(enter(1, x)))
        if shape.inner_dropout:
            hidden = self.dropout[-1](hidden, layout.seed, places)
        return leave(1, x, self.contract(hidden)), keys_values


class Transformer(nn.Module):
    """Layer N's parameters are under `block_N`.

    For inference they may instead be stacked under `blocks`, and then a new shape compiles one layer and not all.
    """

    shape: Architecture

    def setup(self) -> None:
        shape = self.shape
        self.block = [Block(shape) for _ in range(shape.layers)]
        self.dropout = Dropout(shape.dropout)
        if shape.pre_norm:
            self.norm = shape.norm()
        if shape.relative:
            size = (shape.relative.buckets, shape.width if shape.relative.disentangled else shape.heads)
            self.relative = self.param("relative", nn.initializers.normal(0.02), size)
            self.relative_norm = shape.norm() if shape.relative.disentangled else lambda rows: rows

    def __call__(
        self,
        x: Float[Array, "N D"],
        layout: Layout,
        visible: Any = True,
        memory: Memory | None = None,
        past: Sequence[Cache] = (),
        layers: range | None = None,
    ) -> tuple[Float[Array, "N D"], Any]:
        """Runs packed tokens, and returns their states and each layer's keys and values.

        `visible` is a mask, [L, L] or [B, L, L], of which place may see which; padding is never seen. `past` holds
        earlier tokens, which all may see. With `layers`, only those run, and `x` is what the ones below returned.
        """
        context = self._context(layout, layout.mask[:, None, :] & visible, 0, memory, past)
        return self._run(x, context, past, None, range(self.shape.layers) if layers is None else layers)

    def first_states(self, x: Float[Array, "N D"], layout: Layout) -> Float[Array, "B D"]:
        """Returns the state of each row's first token, for which alone the last feed-forward layers run."""
        last, context = self.shape.layers - 1, self._context(layout, layout.mask[:, None], 0, None, ())
        x = self._run(x, context, (), None, range(last))[0]
        return self._run(x, context._replace(first_only=True), (), None, range(last, last + 1))[0]

    def step(
        self, x: Float[Array, "B D"], cache: Cache, memory: Memory | None = None, past: Sequence[Cache] = ()
    ) -> tuple[Float[Array, "B D"], Cache]:
        """Runs one more token in each row."""
        mask = cache.mask | (jnp.arange(cache.mask.shape[1]) == cache.index)
        context = self._context(Layout.of(jnp.ones((len(x), 1), bool)), mask[:, None], cache.index, memory, past)
        x, layers = self._run(x, context, past, cache.layers, range(self.shape.layers))
        return x, Cache(layers, mask, cache.index + 1)

    def _context(self, layout: Layout, mask: Array, index: Any, memory: Any, past: Sequence[Cache]) -> _Context:
        masks, turns, relative = [*(cache.mask[:, None] for cache in past), mask], None, None
        if past and (self.shape.relative or layout.seed is not None):
            raise ValueError("Attention to `past` has neither relative positions nor dropout. Use one cache.")
        if self.shape.rotary:
            # Under a causal mask, a token's position is the number of others that it sees.
            places = jnp.asarray(sum(part.sum(-1) for part in masks)) - 1
            angles = places[:, None, :, None] * jnp.asarray(self.shape.rotary)
            turns = jnp.cos(angles), jnp.sin(angles)
        if self.shape.relative:
            offsets = np.arange(1 - mask.shape[-1], mask.shape[-1])
            relative = self.relative_norm(self.relative[self.shape.relative.buckets_of(offsets)])
        return _Context(layout, masks, index, turns, relative, memory)

    def _run(self, x: Array, context: _Context, past: Sequence[Cache], cached: Any, layers: range) -> tuple[Array, Any]:
        x, layout, earlier = x.astype(self.shape.state_dtype), context.layout, [cache.layers for cache in past]
        if 0 in layers:
            x = self.dropout(x, layout.seed, layout.places())
        if self.has_variable("params", "blocks"):
            if layout.seed is not None or len(layers) < self.shape.layers:
                raise ValueError("Stacked layers run all together and without dropout. Read them unstacked.")
            block = Block(self.shape, parent=None)
            stacked: Any = (self.get_variable("params", "blocks"), earlier, cached)
            x, found = jax.lax.scan(lambda x, own: block.apply({"params": own[0]}, x, context, *own[1:]), x, stacked)
        else:
            found = []
            for n in layers:
                x, keys_values = self.block[n](x, context, [part[n] for part in earlier], cached and cached[n])
                found.append(keys_values)
        return self.norm(x) if self.shape.pre_norm and self.shape.layers - 1 in layers else x, found
