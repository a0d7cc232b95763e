"""The Llama family in Flax: RMSNorm, rotary positions, grouped keys and SwiGLU (Touvron et al., 2023)."""

import dataclasses
import functools
import pathlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Bool, Float, Int

from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.nn.pretrained import hub
from exrec_jax.system.errors import InputError

SMOLLM = "HuggingFaceTB/SmolLM2-360M-Instruct"
_HIDDEN = -1e30


@dataclasses.dataclass(frozen=True)
class LlamaShape:
    layers: int
    width: int
    heads: int
    key_heads: int
    feed_forward: int
    epsilon: float
    vocabulary: int
    tied: bool
    dtype: str
    """Of the kernels and their inputs. Sums, norms, attention and the residual stream are always float32."""
    frequencies: tuple[float, ...]
    """Radians that each pair of a head's dimensions turns from one position to the next."""

    @property
    def head_width(self) -> int:
        return 2 * len(self.frequencies)


class Cache(NamedTuple):
    """Every layer's keys and values for a stretch of tokens. One with a single row serves all the rows of a batch."""

    keys: Float[Array, "N B K L D"]
    values: Float[Array, "N B K L D"]
    filled: Bool[Array, "B L"]

    @classmethod
    def empty(cls, shape: LlamaShape, rows: int, length: int) -> "Cache":
        zeros = jnp.zeros((shape.layers, rows, shape.key_heads, length, shape.head_width))
        return cls(zeros, zeros, jnp.zeros((rows, length), bool))

    def with_part(self, part: "Cache", place: Array) -> "Cache":
        put = jax.lax.dynamic_update_slice_in_dim
        return Cache(
            put(self.keys, part.keys, place, 3),
            put(self.values, part.values, place, 3),
            put(self.filled, part.filled, place, 1),
        )


def rotate(x: Float[Array, "B L H D"], angles: Float[Array, "B L D/2"]) -> Float[Array, "B L H D"]:
    """Rotary positions (Su et al., 2021). Hugging Face's checkpoints pair each dimension with the one D/2 further."""
    first, second = jnp.split(x, 2, -1)
    cos, sin = jnp.cos(angles)[:, :, None], jnp.sin(angles)[:, :, None]
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


def attend(
    query: Float[Array, "B L K G D"], stretches: Sequence[tuple[Array, Array]], visible: Sequence[Bool[Array, "B L S"]]
) -> Float[Array, "B L K G D"]:
    """One softmax over several stretches of keys and values, each key head serving G query heads.

    Flax's attention takes one array of keys, which would copy a shared prompt for every row at every step. Joining
    only the scores, for `jax.nn.softmax`, takes a CPU three times as long as this.
    """
    query /= np.sqrt(query.shape[-1])
    scores = [
        jnp.where(mask[:, :, None], jnp.einsum("blkgd,bksd->kblgs", query, keys), _HIDDEN)
        for (keys, _), mask in zip(stretches, visible, strict=True)
    ]
    highest = functools.reduce(jnp.maximum, [part.max(-1, keepdims=True) for part in scores])
    weights = [jnp.exp(part - highest) for part in scores]
    mixed = sum(jnp.einsum("kblgs,bksd->kblgd", w, values) for w, (_, values) in zip(weights, stretches, strict=True))
    return jnp.moveaxis(mixed / sum(part.sum(-1, keepdims=True) for part in weights), 0, 2)


def _dense(shape: LlamaShape, outputs: int, name: str) -> nn.Dense:
    summed_in_float32 = functools.partial(jax.lax.dot_general, preferred_element_type=jnp.float32)
    return nn.Dense(outputs, use_bias=False, dtype=shape.dtype, dot_general=summed_in_float32, name=name)


class Block(nn.Module):
    """The layers have Hugging Face's names."""

    shape: LlamaShape

    @nn.compact
    def __call__(
        self, x: Float[Array, "B L W"], past: Sequence[tuple[Array, Array]], angles: Array, visible: list[Array]
    ) -> tuple[Float[Array, "B L W"], tuple[Array, Array]]:
        shape, dense = self.shape, functools.partial(_dense, self.shape)
        normed = nn.RMSNorm(shape.epsilon, name="input_layernorm")(x)

        def heads(count: int, name: str) -> Float[Array, "B L H D"]:
            return dense(count * shape.head_width, name)(normed).reshape(*x.shape[:2], count, -1)

        query = rotate(heads(shape.heads, "q_proj"), angles).reshape(
            *x.shape[:2], shape.key_heads, -1, shape.head_width
        )
        keys = rotate(heads(shape.key_heads, "k_proj"), angles).swapaxes(1, 2)
        values = heads(shape.key_heads, "v_proj").swapaxes(1, 2)
        x += dense(shape.width, "o_proj")(attend(query, [*past, (keys, values)], visible).reshape(*x.shape[:2], -1))

        normed = nn.RMSNorm(shape.epsilon, name="post_attention_layernorm")(x)
        gate, up = (dense(shape.feed_forward, name)(normed) for name in ("gate_proj", "up_proj"))
        return x + dense(shape.width, "down_proj")(nn.silu(gate) * up), (keys, values)


class Llama(nn.Module):
    shape: LlamaShape

    def setup(self) -> None:
        # Scanned, so that a new shape compiles one layer and not all.
        self.layers = nn.scan(
            Block,
            variable_axes={"params": 0},
            split_rngs={"params": True},
            in_axes=(0, nn.broadcast, nn.broadcast),
            length=self.shape.layers,
        )(self.shape)
        self.embed_tokens = nn.Embed(self.shape.vocabulary, self.shape.width)
        self.norm = nn.RMSNorm(self.shape.epsilon)
        self.lm_head = _dense(self.shape, self.shape.vocabulary, "lm_head")

    def __call__(self, tokens: Int[Array, "B L"], past: Sequence[Cache] = ()) -> tuple[Float[Array, "B L W"], Cache]:
        """Reads the tokens that follow `past`, and returns their states and their cache. PAD may stand anywhere."""
        filled = tokens != PAD
        visible = [cache.filled[:, None] for cache in past] + [filled[:, None] & np.tri(tokens.shape[1], dtype=bool)]
        positions = jnp.stack(jnp.broadcast_arrays(*(mask.sum(-1) for mask in visible))).sum(0) - 1
        angles = positions[..., None] * jnp.asarray(self.shape.frequencies)
        stretches = [(cache.keys, cache.values) for cache in past]
        x, (keys, values) = self.layers(self.embed_tokens(tokens).astype(jnp.float32), stretches, angles, visible)
        return self.norm(x), Cache(keys, values, filled)

    def logits(self, states: Float[Array, "... W"]) -> Float[Array, "... V"]:
        return self.lm_head(states)


def _frequencies(rope: dict[str, Any], head_width: int) -> np.ndarray:
    frequencies = float(rope["rope_theta"]) ** -(np.arange(0, head_width, 2) / head_width)
    if rope["rope_type"] == "default":
        return frequencies
    # Llama 3 slows the pairs that turned seldom within its first context, keeps the fast ones, and blends between.
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return frequencies * (kept + (1 - kept) / rope["factor"])


def read_shape(folder: pathlib.Path, dtype: str) -> LlamaShape:
    config = hub.read_config(folder, "llama")
    rope = config.rope_parameters
    for setting, value, supported in (
        ("hidden_act", config.hidden_act, ["silu"]),
        ("attention_bias", config.attention_bias, [False]),
        ("mlp_bias", config.mlp_bias, [False]),
        ("rope_type", rope["rope_type"], ["default", "llama3"]),
        ("partial_rotary_factor", rope.get("partial_rotary_factor", 1), [1]),
        ("quantization_config", getattr(config, "quantization_config", None), [None]),
    ):
        if value not in supported:
            raise InputError(
                f"{folder} holds a Llama with {setting}={value!r}, and only {' or '.join(map(repr, supported))} is "
                f"supported. Try {SMOLLM}."
            )
    return LlamaShape(
        layers=config.num_hidden_layers,
        width=config.hidden_size,
        heads=config.num_attention_heads,
        key_heads=config.num_key_value_heads,
        feed_forward=config.intermediate_size,
        epsilon=config.rms_norm_eps,
        vocabulary=config.vocab_size,
        tied=config.tie_word_embeddings,
        dtype=dtype,
        frequencies=tuple(_frequencies(rope, config.head_dim).tolist()),
    )


def read_params(folder: pathlib.Path, shape: LlamaShape) -> dict[str, Any]:
    """Returns the parameters on the default device, each layer's stacked on the first axis."""
    weights = hub.read_weights(folder, "model.")

    def stacked(name: str) -> Array:
        layers = [weights[f"layers.{layer}.{name}.weight"].T for layer in range(shape.layers)]
        return jnp.asarray(np.stack(layers, dtype=jnp.dtype(shape.dtype), casting="unsafe"))

    params = {f"layers/{name}/scale": stacked(name) for name in ("input_layernorm", "post_attention_layernorm")}
    params |= {f"layers/{name}_proj/kernel": stacked(f"self_attn.{name}_proj") for name in "qkvo"}
    params |= {f"layers/{name}_proj/kernel": stacked(f"mlp.{name}_proj") for name in ("gate", "up", "down")}
    params["embed_tokens/embedding"] = jnp.asarray(weights["embed_tokens.weight"], shape.dtype)
    params["norm/scale"] = jnp.asarray(weights["norm.weight"], shape.dtype)
    params["lm_head/kernel"] = jnp.asarray(
        weights[f"{'embed_tokens' if shape.tied else 'lm_head'}.weight"].T, shape.dtype
    )
    return traverse_util.unflatten_dict(params, "/")
