"""NRT (Li et al., 2017): an MLP rates, and user, item and that rating start a GRU."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from exrec_jax.data.batching.batches import Condition, Target
from exrec_jax.models.interface import (
    Count,
    Dimensions,
    IdTable,
    Model,
    ModelConfig,
    Share,
    Stage,
    Terms,
    Weight,
    per_word,
)
from exrec_jax.nn.layers import RatingHead, unroll
from exrec_jax.nn.output import TokenEmbedding
from exrec_jax.nn.packing import Dropout, dropout_seed


@dataclasses.dataclass(frozen=True)
class NrtConfig(ModelConfig):
    embedding_width: Count = 300  # The size of the user's, the item's and, unless tied, the words' embeddings.
    width: Count = 400  # The hidden size of the GRU and of the rating's MLP.
    rating_layers: Count = 4  # The hidden layers of the rating's MLP.
    dropout: Share = 0.0  # The rate on the GRU's inputs and outputs.
    rating_weight: Weight = 1.0  # The weight of the rating's squared error, beside 1 for the text.
    tie_embeddings: bool = False  # One matrix embeds the words and scores them.

    def build(self, dimensions: Dimensions, dtype: str) -> Model:
        return Nrt(self, dimensions, dtype)

    def tables(self, dimensions: Dimensions) -> dict[str, IdTable]:
        return {"user": IdTable("user", self.embedding_width), "item": IdTable("item", self.embedding_width)}

    def stages(self) -> tuple[Stage, ...]:
        return (Stage("joint", {"text": 1, "rating": self.rating_weight}, validation_weights={"text": 1, "rating": 1}),)


def _pair(condition: Condition) -> Float[Array, "B D"]:
    return jnp.concatenate([condition.vectors["user"], condition.vectors["item"]], -1)


class Nrt(Model):
    def setup(self) -> None:
        config = self.config
        widths = (config.width, None) if config.tie_embeddings else (config.embedding_width, config.width)
        self.words = TokenEmbedding(self.dimensions.vocabulary, *widths)
        self.rating_head = RatingHead(config.width, config.rating_layers)
        self.encoder = nn.Dense(config.width)
        self.cell = nn.GRUCell(config.width, dtype=self.dtype)
        self.dropout = [Dropout(config.dropout) for _ in range(2)]

    def predict_rating(self, condition: Condition) -> Float[Array, " B"]:
        return self.to_rating(self.rating_head(_pair(condition)))

    def start(self, condition: Condition) -> tuple[None, Float[Array, "B H"]]:
        stars = jax.nn.one_hot(jnp.round(4 * self.on_unit_scale(self.predict_rating(condition))).astype(jnp.int32), 5)
        return None, jnp.tanh(self.encoder(jnp.concatenate([_pair(condition), stars], -1)))

    def step(self, memory: None, carry: Array, token: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Array]:
        carry, hidden = self.cell(carry, self.words.embed(token))
        return self.words.logits(hidden), carry

    def loss(self, condition: Condition, target: Target, key: PRNGKeyArray, train: bool) -> Terms:
        seed = dropout_seed(key, train)
        x = self.dropout[0](self.words.embed(self.shift_right(target)), seed)
        hidden = unroll(self, lambda model, carry, word: model.cell(carry, word), self.start(condition)[1], x)
        text = self.words.loss(self.dropout[1](hidden, seed), target.words, condition.budget)
        return {
            "rating": self.rating_term(self.predict_rating(condition), target),
            "text": per_word(text, target.words),
        }


CONFIG = NrtConfig
