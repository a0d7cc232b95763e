"""PEPLER (Li, Zhang and Chen, 2023): a user vector and an item vector prompt a pretrained GPT-2.

The CVAE writes in the same way from a prompt of its own, so it extends `PrefixedGPT2` too.
"""

import dataclasses
from typing import Annotated, Any, Literal

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field

from exrec_jax.data.batching.batches import Condition, Target
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.models.interface import (
    Dimensions,
    IdTable,
    Model,
    ModelConfig,
    Share,
    Stage,
    Term,
    Terms,
    Weight,
    per_word,
)
from exrec_jax.nn.language_models import Prefix
from exrec_jax.nn.layers import RatingHead
from exrec_jax.nn.packing import dropout_seed
from exrec_jax.nn.transformer import Cache


@dataclasses.dataclass(frozen=True)
class PrefixedConfig(ModelConfig):
    # Not in the papers: a pretrained GPT-2 also reads the training sentences that `persona.*` chooses for the pair.
    history: bool = False
    # The rating error's weight, beside 1 for the text, in the loss that drives the rate and picks the best weights.
    validation_rating_weight: Weight = 1.0

    @property
    def reads_history(self) -> bool:
        return self.history and self.pretrained_gpt2 is not None


def lower_layers(count: int) -> tuple[str, ...]:
    """Returns the paths of GPT-2's first `count` blocks and, if there are any, of the embeddings below them."""
    blocks = tuple(f"params/decoder/stack/block_{layer}/" for layer in range(count))
    return ("params/decoder/words/", "params/decoder/positions", *blocks) if count else ()


class PrefixedGPT2(Model):
    """A subclass sets `self.decoder` and makes the vectors that precede any keywords, any histories and the text."""

    def prefix(self, vectors: Float[Array, "B P D"], condition: Condition) -> Prefix:
        """Each sentence of the histories starts as the text will, so that GPT-2 takes the text for one more of them."""
        tokens, history_places = condition.keywords, 0
        if self.config.reads_history:
            room = self.decoder.max_positions - vectors.shape[1] - tokens.shape[1] - self.dimensions.max_tokens - 1
            history = condition.history[..., : max(room // condition.history.shape[1] - 1, 0)]
            starts = jnp.where(history[..., :1] == PAD, PAD, self.dimensions.bos)
            lines = jnp.concatenate([starts, history], -1).reshape(len(history), -1)
            tokens, history_places = jnp.concatenate([tokens, lines], 1), history[0].size
        mask = jnp.pad(tokens >= 0, ((0, 0), (vectors.shape[1], 0)), constant_values=True)
        return Prefix(jnp.concatenate([vectors, self.decoder.words.embed(tokens)], 1), mask, history_places)

    def text_term(self, vectors: Array, condition: Condition, target: Target, seed: Array | None) -> Term:
        hidden = self.decoder(self.prefix(vectors, condition), self.shift_right(target), condition.budget, seed)
        return per_word(self.decoder.words.loss(hidden, target.words, condition.budget), target.words)

    def start_from(self, vectors: Float[Array, "B P D"], condition: Condition) -> tuple[None, Cache]:
        return None, self.decoder.start(
            self.prefix(vectors, condition), condition.budget, self.dimensions.max_tokens + 1
        )

    def step(self, memory: Any, carry: Cache, token: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Cache]:
        return self.decoder.step(carry, token)


@dataclasses.dataclass(frozen=True)
class PeplerConfig(PrefixedConfig):
    pretrained: str = "gpt2"  # The GPT-2, by Hugging Face name or folder.
    # How many of its lower blocks, with its embeddings, stay fixed in the second stage too.
    frozen_layers: Annotated[int, Field(ge=0)] = 0
    dropout: Share = 0.1  # The rate within GPT-2.
    # Rates by the product of the two prompt vectors (mf), by an MLP on them (mlp), or not at all.
    rating: Literal["none", "mf", "mlp"] = "none"
    rating_weight: Weight = 0.01  # The weight of the rating's squared error, beside 1 for the text.

    @property
    def predicts_rating(self) -> bool:
        return self.rating != "none"

    @property
    def pretrained_gpt2(self) -> str:
        return self.pretrained

    def build(self, dimensions: Dimensions, dtype: str) -> Model:
        return Pepler(self, dimensions, dtype)

    def tables(self, dimensions: Dimensions) -> dict[str, IdTable]:
        assert dimensions.pretrained is not None
        return {side: IdTable(side, dimensions.pretrained.width) for side in ("user", "item")}

    def stages(self) -> tuple[Stage, ...]:
        weights = {"text": 1.0, "rating": self.rating_weight} if self.predicts_rating else {"text": 1.0}
        validation_weights = weights | ({"rating": self.validation_rating_weight} if self.predicts_rating else {})
        return (
            Stage("prompts", weights, validation_weights, frozen=("params/decoder/",)),
            Stage("everything", weights, validation_weights, frozen=lower_layers(self.frozen_layers)),
        )


def _prompt(condition: Condition) -> Float[Array, "B 2 D"]:
    return jnp.stack([condition.vectors["user"], condition.vectors["item"]], 1)


class Pepler(PrefixedGPT2):
    def setup(self) -> None:
        assert self.dimensions.pretrained is not None
        self.decoder = self.dimensions.pretrained.module(self.config.dropout, self.dtype)
        if self.config.rating == "mlp":
            self.rating_head = RatingHead(400, layers=3)

    def predict_rating(self, condition: Condition) -> Float[Array, " B"]:
        prompt = _prompt(condition)
        if self.config.rating == "mf":
            return self.to_rating((prompt[:, 0] * prompt[:, 1]).sum(-1))
        return self.to_rating(self.rating_head(prompt.reshape(len(prompt), -1)))

    def start(self, condition: Condition) -> tuple[None, Cache]:
        return self.start_from(_prompt(condition), condition)

    def loss(self, condition: Condition, target: Target, key: PRNGKeyArray, train: bool) -> Terms:
        terms = {"text": self.text_term(_prompt(condition), condition, target, dropout_seed(key, train))}
        if self.config.predicts_rating:
            terms["rating"] = self.rating_term(self.predict_rating(condition), target)
        return terms


CONFIG = PeplerConfig
