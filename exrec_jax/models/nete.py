"""NETE (Li, Zhang and Chen, 2020): an MLP rates; then two GRUs, on the words and on the feature, share a gate."""

import dataclasses
from typing import ClassVar, Literal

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
class NeteConfig(ModelConfig):
    keywords: Literal["feature"] = "feature"  # NETE always writes about a feature.
    # The size of the user's, the item's, the sentiment's and, unless tied, the words' embeddings.
    embedding_width: Count = 200
    width: Count = 256  # The hidden size of both GRUs and of the rating's MLP.
    rating_layers: Count = 4  # The hidden layers of the rating's MLP.
    dropout: Share = 0.2  # The rate on the decoder's inputs and outputs.
    tie_embeddings: bool = False  # One matrix embeds the words and scores them.
    gate_rate_share: Weight = 1.0  # Not in the paper: the share of the learning rate for the gate between the GRUs.

    reads_keywords: ClassVar[bool] = True

    @property
    def reads_rating(self) -> bool:
        return True

    def build(self, dimensions: Dimensions, dtype: str) -> Model:
        return Nete(self, dimensions, dtype)

    def tables(self, dimensions: Dimensions) -> dict[str, IdTable]:
        user, item = IdTable("user", self.embedding_width), IdTable("item", self.embedding_width)
        return {"rating_user": user, "rating_item": item, "text_user": user, "text_item": item}

    def learning_rate_share(self, path: str) -> float:
        """At a high rate, the gate shuts out the feature's cell before that has learnt anything."""
        return self.gate_rate_share if path.startswith("writer/gate") else 1.0

    def stages(self) -> tuple[Stage, ...]:
        return (
            Stage("rating", {"rating": 1}, validation_weights={"rating": 1}, frozen=("params/writer", "tables/text")),
            Stage("text", {"text": 1}, validation_weights={"text": 1}, frozen=("params/rating", "tables/rating")),
        )


class GatedFusion(nn.Module):
    config: NeteConfig
    vocabulary: int
    dtype: str

    def setup(self) -> None:
        config = self.config
        widths = (config.width, None) if config.tie_embeddings else (config.embedding_width, config.width)
        self.words = TokenEmbedding(self.vocabulary, *widths)
        self.sentiment = nn.Embed(2, config.embedding_width, embedding_init=nn.initializers.normal(0.06))
        self.encoder = nn.Dense(config.width)
        self.word_cell = nn.GRUCell(config.width, dtype=self.dtype)
        self.feature_cell = nn.GRUCell(config.width, dtype=self.dtype)
        self.word_view, self.feature_view, self.gate = nn.Dense(config.width), nn.Dense(config.width), nn.Dense(1)

    def first_state(self, user: Array, item: Array, liked: Array) -> Float[Array, "B H"]:
        return jnp.tanh(self.encoder(jnp.concatenate([user, item, self.sentiment(liked.astype(jnp.int32))], -1)))

    def advance(self, state: Float[Array, "B H"], word: Array, feature: Array) -> tuple[Array, Array]:
        from_word, from_feature = self.word_cell(state, word)[0], self.feature_cell(state, feature)[0]
        views = jnp.tanh(jnp.concatenate([self.word_view(from_word), self.feature_view(from_feature)], -1))
        share = nn.sigmoid(self.gate(views))
        state = (1 - share) * from_word + share * from_feature
        return state, state


class Nete(Model):
    def setup(self) -> None:
        self.rating_head = RatingHead(self.config.width, self.config.rating_layers)
        self.writer = GatedFusion(self.config, self.dimensions.vocabulary, self.dtype)
        self.dropout = [Dropout(self.config.dropout) for _ in range(2)]

    def predict_rating(self, condition: Condition) -> Float[Array, " B"]:
        pair = jnp.concatenate([condition.vectors["rating_user"], condition.vectors["rating_item"]], -1)
        return self.to_rating(self.rating_head(pair))

    def encode(self, condition: Condition, rating: Float[Array, " B"]) -> tuple[Array, Array]:
        feature = self.writer.words.embed(condition.keywords[:, 0]) * (condition.keywords[:, :1] >= 0)
        feature *= jax.lax.rsqrt(jnp.mean(feature**2, -1, keepdims=True) + 1e-12)
        liked = self.on_unit_scale(rating) >= 0.5
        return feature, self.writer.first_state(condition.vectors["text_user"], condition.vectors["text_item"], liked)

    def start(self, condition: Condition) -> tuple[Array, Array]:
        return self.encode(condition, self.rating_to_explain(condition, self.predict_rating(condition)))

    def step(self, memory: Array, carry: Array, token: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Array]:
        carry, hidden = self.writer.advance(carry, self.writer.words.embed(token), memory)
        return self.writer.words.logits(hidden), carry

    def loss(self, condition: Condition, target: Target, key: PRNGKeyArray, train: bool) -> Terms:
        seed, words = dropout_seed(key, train), self.writer.words
        x = self.dropout[0](words.embed(self.shift_right(target)), seed)

        def text(feature: Array, state: Array) -> Array:
            hidden = unroll(self.writer, lambda writer, state, word: writer.advance(state, word, feature), state, x)
            return words.loss(self.dropout[1](hidden, seed), target.words, condition.budget)

        terms = {
            "rating": self.rating_term(self.predict_rating(condition), target),
            "text": per_word(text(*self.encode(condition, target.rating)), target.words),
        }
        if not train:
            terms["inference_text"] = per_word(text(*self.start(condition)), target.words)
        return terms


CONFIG = NeteConfig
