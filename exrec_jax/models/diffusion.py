"""Diffusion-EXR (Li et al., 2023): PETER's decoder, with noised words and an encoder over persona and profile.

Both are trained from scratch, as in the paper, or are those of a pretrained T5.
"""

import dataclasses
from typing import Annotated, Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from pydantic import Field

from exrec_jax.data.batching.batches import Condition
from exrec_jax.models.interface import Count, Dimensions, IdTable, Model, PretrainedConfig
from exrec_jax.models.peter import Peter, PeterConfig, peter_mask
from exrec_jax.nn.diffusion import Schedule, add_noise, gammas
from exrec_jax.nn.layers import RatingEmbedding, RatingHead, is_adapter
from exrec_jax.nn.output import Pointer, Sources, TokenEmbedding
from exrec_jax.nn.packing import Layout
from exrec_jax.nn.pretrained.families import Family
from exrec_jax.nn.transformer import Memory, Transformer, sinusoids
from exrec_jax.system.errors import InputError


@dataclasses.dataclass(frozen=True)
class DiffusionConfig(PeterConfig, PretrainedConfig):
    encoder_layers: Count = 2  # The depth of the encoder over the persona P_u and the profile P_i (Eqs. 3 to 5).
    diffusion: bool = True  # False adds no noise: "w/o diffusion" in Table 3.
    time_steps: Count = 100  # T, the steps of the forward process (Eq. 6).
    schedule: Schedule = "linear"  # How the signal's share gamma(t) falls from t = 0 to T (Eq. 6).
    # Not in the paper: the share of rows that train at t = 0, where left-to-right decoding runs.
    clean_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    copy: bool = False  # Not in the paper: the decoder may also copy a word from the histories (Gu et al., 2016).

    families: ClassVar[tuple[Family, ...]] = ("t5",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.copy and self.pretrained:
            raise InputError("A pretrained T5 has learned to copy by itself. Set model.copy=false.")
        if self.frozen_layers and not self.pretrained:
            raise InputError("model.frozen_layers keeps pretrained weights. Set model.pretrained, or leave it at 0.")

    @property
    def reads_history(self) -> bool:
        return True

    def build(self, dimensions: Dimensions, dtype: str) -> Model:
        if dimensions.pretrained is None:
            return Diffusion(self, dimensions, dtype)
        return DiffusionT5(dataclasses.replace(self, width=dimensions.pretrained.width, heads=1), dimensions, dtype)

    def tables(self, dimensions: Dimensions) -> dict[str, IdTable]:
        tables, width = super().tables(dimensions), (dimensions.pretrained or self).width
        return tables | {name: dataclasses.replace(tables[name], width=width) for name in ("user", "item")}

    def is_fixed(self, path: str) -> bool:
        """T5's words stay as they are, since a shop's reviews hold few of them, and the noise is scaled to them."""
        blocks = [f"encoder/block_{layer}/" for layer in range(self.frozen_layers)]
        lowest = ("words/", "encoder/relative", *blocks) if blocks else ("words/",)
        return super().is_fixed(path) or (self.is_pretrained(path) and path.startswith(lowest) and not is_adapter(path))


def _unit_variance(x: Float[Array, "... D"]) -> Float[Array, "... D"]:
    """With free lengths, training would outgrow the noise and the schedule would mean nothing."""
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-12)


class Diffusion(Peter):
    def setup(self) -> None:
        super().setup()
        width = self.config.width
        self.encoder = Transformer(self.architecture(self.config.encoder_layers, cross_attention=False))
        # Marks for the user's words and the item's, and a place that is there even when both histories are empty.
        self.marks = self.param("marks", nn.initializers.normal(1.0), (3, width))
        if self.config.diffusion:
            self.time = self.param("time", nn.initializers.zeros, (width, width))
        if self.config.copy:
            self.pointer = Pointer()

    def embed(self, tokens: Int[Array, "..."]) -> Float[Array, "... D"]:
        return _unit_variance(self.words.embed(tokens))

    def encode(self, condition: Condition, seed: Array | None = None) -> Memory:
        """Self-attention over the sentences of both histories (Eqs. 3 to 5)."""
        rows, sentences, length = condition.history.shape
        budget = condition.budget
        tokens = jnp.pad(condition.history.reshape(rows, -1), ((0, 0), (1, 0)), constant_values=self.dimensions.bos)
        capacity = None if budget.history is None else budget.history + rows // budget.groups
        layout = Layout.of(tokens >= 0, budget.groups, capacity, seed)
        place = (layout.places() % tokens.shape[1]).astype(jnp.int32) - 1
        of_user = (place < sentences // 2 * length)[:, None]
        mark = jnp.where(place[:, None] < 0, self.marks[2], jnp.where(of_user, self.marks[0], self.marks[1]))
        x = self.embed(layout.pack(tokens)) + sinusoids(length, self.config.width)[place % length] + mark
        return Memory(layout.unpack(self.encoder(x, layout)[0]), layout.mask)

    def sources(self, condition: Condition, memory: Memory | None) -> Sources | None:
        if memory is None or not self.config.copy:
            return None
        tokens = condition.history.reshape(len(condition.history), -1)
        return self.pointer(tokens, memory.vectors[:, 1:], self.words.output, self.words.bias)

    def gammas(self) -> Float[Array, " T"]:
        """Returns gamma(t) for every time step."""
        return jnp.asarray(gammas(self.config.schedule, self.config.time_steps))

    def at_time(self, start: Float[Array, "B 1 D"], x_t: Float[Array, "B L D"], t: Int[Array, " B"]) -> Array:
        """Puts the start token before the words and adds the time's code, which is zero at t = 0."""
        codes = sinusoids(self.config.time_steps + 1, self.config.width)
        return jnp.concatenate([start, x_t + ((codes[t] - codes[0]) @ self.time)[:, None]], 1)

    def corrupt(self, x: Float[Array, "B L D"], key: PRNGKeyArray) -> Float[Array, "B L D"] | None:
        if not self.config.diffusion:
            return None
        time_key, clean_key, noise_key = jax.random.split(key, 3)
        t = jax.random.randint(time_key, (len(x),), 1, self.config.time_steps + 1)
        t = jnp.where(jax.random.bernoulli(clean_key, self.config.clean_share, t.shape), 0, t)
        return self.at_time(x[:, :1], add_noise(x[:, 1:], self.gammas()[t], noise_key), t)

    def word_vectors(self) -> Float[Array, "V D"]:
        return _unit_variance(self.words.embedding)

    def denoise(self, memory: Any, x_t: Float[Array, "B L D"], t: Int[Array, " B"]) -> Float[Array, "B L V"]:
        """Returns each word's logits given the noisy vectors of the words before it."""
        encoded, sources, prefix, mask = memory
        start = self.embed(jnp.full((len(x_t), 1), self.dimensions.bos))
        x = jnp.concatenate([prefix, self.at_time(start, x_t[:, :-1], t)], 1)
        layout = Layout.of(jnp.pad(mask, ((0, 0), (0, x_t.shape[1])), constant_values=True))
        hidden = self.decode(x, layout, encoded)[0][:, prefix.shape[1] :]
        if sources is None:
            return self.words.logits(hidden)
        nearest = (jnp.concatenate([start, x_t[:, :-1]], 1) @ self.word_vectors().T).argmax(-1)
        return sources.added_to(self.words.logits(hidden), hidden, nearest)


class DiffusionT5(Diffusion):
    """All that T5 lacks enters through weights that start at zero, so training begins from the pretrained model.

    The user's and the item's places still predict the rating and the context. The words do not attend to them, which
    would disturb T5 from the first step, but have a projection of them added. Keywords are text for the encoder.
    """

    def setup(self) -> None:
        config, t5 = self.config, self.dimensions.pretrained
        assert t5 is not None
        self.word_scale, self.output_scale = t5.word_scale, t5.output_scale
        self.words = TokenEmbedding(t5.vocabulary, t5.width, None if t5.tied else t5.width, use_bias=False)
        self.encoder = Transformer(t5.architecture(config.dropout, self.dtype, config.lora_rank, encoder=True))
        self.decoder = Transformer(t5.architecture(config.dropout, self.dtype, config.lora_rank))
        self.marks = self.param("marks", nn.initializers.zeros, (3, t5.width))
        self.to_words = nn.Dense(t5.width, use_bias=False, kernel_init=nn.initializers.zeros)
        self.rating_head = RatingHead(t5.width)
        if config.rating_token:
            self.rating_embedding = RatingEmbedding(t5.width)
        if config.diffusion:
            self.time = self.param("time", nn.initializers.zeros, (t5.width, t5.width))

    def embed(self, tokens: Int[Array, "..."]) -> Float[Array, "... D"]:
        """The table as a whole has unit variance, and each word keeps the length that T5 gave it."""
        return self.words.embed(tokens) / self.word_scale

    def word_vectors(self) -> Float[Array, "V D"]:
        return self.words.embedding / self.word_scale

    def encode(self, condition: Condition, seed: Array | None = None) -> Memory:
        """Reads the keywords, the sentences and the end token as one text, with no gap to stretch its distances."""
        (rows, sentences, length), budget = condition.history.shape, condition.budget
        keywords, end = condition.keywords, jnp.full((rows, 1), self.dimensions.eos)
        tokens = jnp.concatenate([keywords, condition.history.reshape(rows, -1), end], 1)
        by_user = sentences // 2 * length
        kinds = np.repeat([2, 0, 1, 2], [keywords.shape[1], by_user, sentences * length - by_user, 1])
        order = jnp.argsort(tokens < 0, 1, stable=True)
        tokens = jnp.take_along_axis(tokens, order, 1)
        capacity = None if budget.history is None else budget.history + (keywords.size + rows) // budget.groups
        layout = Layout.of(tokens >= 0, budget.groups, capacity, seed)
        encoded = self.encoder(self.words.embed(layout.pack(tokens)), layout)[0]
        # The marks come last, so that frozen layers need no backward pass.
        marks = jax.nn.one_hot(layout.pack(jnp.asarray(kinds)[order]), 3) @ self.marks
        return Memory(layout.unpack(encoded + marks), layout.mask)

    def prefix(self, condition: Condition, rating: Array | None) -> tuple[Float[Array, "B P D"], Bool[Array, "B P"]]:
        return super().prefix(condition._replace(keywords=condition.keywords[:, :0]), rating)

    def steered(self, words: Float[Array, "B L D"], prefix: Float[Array, "B P D"]) -> Float[Array, "B L D"]:
        return words + self.to_words(prefix.reshape(len(prefix), 1, -1))

    def decode(self, x: Float[Array, "B L D"], layout: Layout, memory: Memory | None) -> tuple[Array, Any]:
        places, visible = 2 + self.config.rating_token, peter_mask(x.shape[1])
        if x.shape[1] > places:
            x = jnp.concatenate([x[:, :places], self.steered(x[:, places:], x[:, :places])], 1)
            visible[places:, :places] = False
        hidden, layers = self.decoder(layout.pack(x) * self.word_scale, layout, visible, memory)
        return layout.unpack((hidden * self.output_scale).astype(self.dtype)), layers

    def start(self, condition: Condition) -> tuple[Any, Any]:
        memory, (cache, _) = super().start(condition)
        return memory, cache.emptied(self.dimensions.max_tokens + 1)

    def step(self, memory: Any, carry: Any, token: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Any]:
        encoded, _, prefix, _ = memory
        x = self.steered(self.embed(token[:, None]), prefix)[:, 0]
        hidden, cache = self.decoder.step(x * self.word_scale, carry, encoded)
        return self.words.logits((hidden * self.output_scale).astype(self.dtype)), cache


CONFIG = DiffusionConfig
