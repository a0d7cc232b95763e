"""The encoder layer of BERT and RoBERTa, with the relative positions of MPNet and DeBERTa. It is never trained here."""

import dataclasses
import functools
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int


@dataclasses.dataclass(frozen=True)
class BertShape:
    family: str  # config.json's model_type.
    width: int
    heads: int
    feed_forward: int
    epsilon: float
    dtype: str  # Of the dense layers' operands. Their results, and all else, are float32.


def mpnet_buckets(offsets: Int[np.ndarray, " O"]) -> Int[np.ndarray, " O"]:
    """T5's 32 buckets for a query's place minus a key's: exact below 8, then logarithmic up to 128, for each sign."""
    distance = np.abs(offsets)
    far = 8 + np.floor(2 * np.log2(np.maximum(distance, 8) / 8)).astype(int)
    return np.where(distance < 8, distance, np.minimum(far, 15)) + 16 * (offsets < 0)


def deberta_buckets(offsets: Int[np.ndarray, " O"], buckets: int, max_positions: int) -> Int[np.ndarray, " O"]:
    """Exact up to half of `buckets`, then logarithmic; zero offset is row `buckets`."""
    half, distance = buckets // 2, np.abs(offsets)
    far = half + np.ceil(np.log(np.maximum(distance, half) / half) / math.log((max_positions - 1) / half) * (half - 1))
    return (buckets + np.sign(offsets) * np.minimum(distance, far)).astype(int).clip(0, 2 * buckets - 1)


class BertLayer(nn.Module):
    shape: BertShape

    @nn.compact
    def __call__(
        self, x: Float[Array, "R L D"], segments: Int[Array, "R L"], relative: Float[Array, "2*L-1 _"] | None
    ) -> Float[Array, "R L D"]:
        """A token sees only its own segment. `relative` has a row for each offset from 1 - L to L - 1."""
        shape, (rows, length, width) = self.shape, x.shape
        product = functools.partial(jax.lax.dot_general, preferred_element_type=jnp.float32)
        dense = functools.partial(nn.Dense, dtype=shape.dtype, dot_general=product, use_bias=False)

        def layer(name: str, features: int) -> Any:
            # Flax would round the bias to the operands' type.
            kernel, bias = dense(features, name=name), self.param(f"{name}_bias", nn.initializers.zeros, (features,))
            return lambda x: kernel(x) + bias

        def by_head(x: Array, rows: int) -> Array:
            return x.reshape(rows, -1, shape.heads, width // shape.heads).swapaxes(1, 2)

        x = x.reshape(-1, width)
        query, key, value = (layer(name, width) for name in ("query", "key", "value"))
        queries, keys, values = (by_head(project(x), rows) for project in (query, key, value))
        scores = jnp.einsum("rhqd,rhkd->rhqk", queries, keys) * (width // shape.heads) ** -0.5
        offset = jnp.arange(length)[:, None] - jnp.arange(length) + length - 1
        if relative is not None and shape.family == "mpnet":
            scores += relative.T[:, offset]
        elif relative is not None:
            # Content to position, and position to content (He et al., 2021, Eq. 4).
            to_position = jnp.einsum("rhqd,hod->rhqo", queries, by_head(key(relative), 1)[0])
            to_content = jnp.einsum("rhkd,hod->rhko", keys, by_head(query(relative), 1)[0])
            both = to_position[..., jnp.arange(length)[:, None], offset] + to_content[..., jnp.arange(length), offset]
            scores = (scores + both * (width // shape.heads) ** -0.5) * 3**-0.5
        visible = segments[:, None, :, None] == segments[:, None, None, :]
        mixed = jnp.einsum("rhqk,rhkd->rhqd", jax.nn.softmax(jnp.where(visible, scores, -1e30)), values)
        x += layer("out", width)(mixed.swapaxes(1, 2).reshape(x.shape))
        x = nn.LayerNorm(shape.epsilon, name="attention_norm")(x)
        hidden = layer("expand", shape.feed_forward)(x)
        # Flax's exact GELU goes through erfc, which takes a CPU twice as long.
        x += layer("contract", width)(hidden * (0.5 + 0.5 * jax.lax.erf(hidden * 0.5**0.5)))
        return nn.LayerNorm(shape.epsilon, name="output_norm")(x).reshape(rows, length, width)


@functools.partial(jax.jit, static_argnums=0)
def apply_layer(shape: BertShape, params: Any, x: Array, segments: Array, relative: Array | None) -> Any:
    """One program serves all of a model's layers, so compiling costs the same at any depth."""
    with jax.default_matmul_precision("float32" if shape.dtype == "float32" else "default"):
        return BertLayer(shape).apply({"params": params}, x, segments, relative)


@functools.partial(jax.jit, static_argnums=0)
def apply_norm(epsilon: float, params: Any, x: Array) -> Any:
    return nn.LayerNorm(epsilon).apply({"params": params}, x)
