"""Diffusion-EXR (Li et al., 2023): PETER's decoder, with noised words and an encoder over persona and profile."""

import dataclasses
from typing import Annotated, Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field

from exrec_jax.data.batching.batches import Condition
from exrec_jax.models.interface import Count, Dimensions, Model
from exrec_jax.models.peter import Peter, PeterConfig
from exrec_jax.nn.diffusion import Schedule, add_noise, gammas
from exrec_jax.nn.output import Pointer, Sources
from exrec_jax.nn.packing import Layout
from exrec_jax.nn.transformer import Memory, Transformer, sinusoids


@dataclasses.dataclass(frozen=True)
class DiffusionConfig(PeterConfig):
    encoder_layers: Count = 2  # The depth of the encoder over the persona P_u and the profile P_i (Eqs. 3 to 5).
    diffusion: bool = True  # False adds no noise: "w/o diffusion" in Table 3.
    time_steps: Count = 100  # T, the steps of the forward process (Eq. 6).
    schedule: Schedule = "linear"  # How the signal's share gamma(t) falls from t = 0 to T (Eq. 6).
    # Not in the paper: the share of rows that train at t = 0, where left-to-right decoding runs.
    clean_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    copy: bool = False  # Not in the paper: the decoder may also copy a word from the histories (Gu et al., 2016).

    @property
    def reads_history(self) -> bool:
        return True

    def build(self, dimensions: Dimensions, dtype: str) -> Model:
        return Diffusion(self, dimensions, dtype)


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


CONFIG = DiffusionConfig
