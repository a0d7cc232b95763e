"""Att2Seq (Dong et al., 2017), without attention, as in this field's tables: user and item start an LSTM."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from exrec_jax.data.batching.batches import Condition, Target
from exrec_jax.models.interface import Count, Dimensions, IdTable, Model, ModelConfig, Share, Stage, Terms, per_word
from exrec_jax.nn.layers import unroll
from exrec_jax.nn.output import TokenEmbedding
from exrec_jax.nn.packing import Dropout, dropout_seed


@dataclasses.dataclass(frozen=True)
class Att2SeqConfig(ModelConfig):
    id_width: Count = 64  # The size of the user's and the item's embeddings.
    width: Count = 512  # The LSTM's hidden size, and that of the words' embeddings.
    layers: Count = 2  # The LSTM's depth.
    dropout: Share = 0.2  # The rate on the LSTM's inputs and outputs.
    tie_embeddings: bool = False  # One matrix embeds the words and scores them.

    @property
    def predicts_rating(self) -> bool:
        return False

    def build(self, dimensions: Dimensions, dtype: str) -> Model:
        return Att2Seq(self, dimensions, dtype)

    def tables(self, dimensions: Dimensions) -> dict[str, IdTable]:
        return {"user": IdTable("user", self.id_width), "item": IdTable("item", self.id_width)}

    def stages(self) -> tuple[Stage, ...]:
        return (Stage("text", weights={"text": 1}, validation_weights={"text": 1}),)


class Att2Seq(Model):
    def setup(self) -> None:
        config = self.config
        self.words = TokenEmbedding(
            self.dimensions.vocabulary, config.width, None if config.tie_embeddings else config.width
        )
        self.encoder = nn.Dense(config.layers * config.width)
        self.cell = [nn.OptimizedLSTMCell(config.width, dtype=self.dtype) for _ in range(config.layers)]
        self.drop_inputs, self.drop_outputs = Dropout(config.dropout), Dropout(config.dropout)

    def start(self, condition: Condition) -> tuple[None, Any]:
        encoded = jnp.tanh(self.encoder(jnp.concatenate([condition.vectors["user"], condition.vectors["item"]], -1)))
        return None, [(jnp.zeros_like(hidden), hidden) for hidden in jnp.split(encoded, self.config.layers, -1)]

    def advance(self, carry: Any, x: Float[Array, "B D"]) -> tuple[Any, Float[Array, "B D"]]:
        after = []
        for cell, state in zip(self.cell, carry, strict=True):
            state, x = cell(state, x)
            after.append(state)
        return after, x

    def step(self, memory: None, carry: Any, token: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Any]:
        carry, hidden = self.advance(carry, self.words.embed(token))
        return self.words.logits(hidden), carry

    def loss(self, condition: Condition, target: Target, key: PRNGKeyArray, train: bool) -> Terms:
        seed = dropout_seed(key, train)
        x = self.drop_inputs(self.words.embed(self.shift_right(target)), seed)
        hidden = self.drop_outputs(unroll(self, Att2Seq.advance, self.start(condition)[1], x), seed)
        return {"text": per_word(self.words.loss(hidden, target.words, condition.budget), target.words)}


CONFIG = Att2SeqConfig
