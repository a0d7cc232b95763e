"""PEPLER (Li, Zhang and Chen, 2023): a user vector and an item vector prompt a pretrained GPT-2."""

import dataclasses
from typing import Annotated, Literal

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from exrec_jax.data.batching.batches import Condition, Target
from exrec_jax.models.interface import Dimensions, IdTable, Model, Share, Stage, Terms, Weight
from exrec_jax.models.prefixed_gpt2 import PrefixedConfig, PrefixedGPT2, lower_layers
from exrec_jax.nn.dropout import dropout_seed
from exrec_jax.nn.rating import RatingHead
from exrec_jax.nn.transformer import Cache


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
        return {
            "user": IdTable("user", dimensions.pretrained.width),
            "item": IdTable("item", dimensions.pretrained.width),
        }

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
