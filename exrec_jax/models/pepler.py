"""PEPLER (Li, Zhang and Chen, 2023): a user vector and an item vector prompt a pretrained GPT-2.

With a Llama, adapters and the rating as a third vector, it is the recipe of CIER (Liu et al., 2025).

The CVAE writes in the same way from a prompt of its own, so it extends `PrefixedLM` too.
"""

import dataclasses
from typing import Annotated, Any, ClassVar, Literal

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from exrec_jax.data.batching.batches import Condition, Target
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.models.interface import (
    Dimensions,
    IdTable,
    MayChange,
    Model,
    PretrainedConfig,
    Share,
    Stage,
    Term,
    Terms,
    Weight,
    per_word,
)
from exrec_jax.nn.language_models import Prefix
from exrec_jax.nn.layers import RatingEmbedding, RatingHead
from exrec_jax.nn.packing import dropout_seed
from exrec_jax.nn.pretrained.families import Family
from exrec_jax.nn.transformer import Cache
from exrec_jax.system.errors import InputError


@dataclasses.dataclass(frozen=True)
class PrefixedConfig(PretrainedConfig):
    # Not in the papers: a pretrained decoder also reads the training sentences that `persona.*` chooses for the pair.
    history: bool = False
    # The rating error's weight, beside 1 for the text, in the loss that drives the rate and picks the best weights.
    validation_rating_weight: Weight = 1.0

    families: ClassVar[tuple[Family, ...]] = ("gpt2", "llama")

    @property
    def reads_history(self) -> bool:
        return self.history and self.pretrained is not None


def lower_layers(count: int) -> tuple[str, ...]:
    """Returns the paths of the decoder's first `count` blocks and, if there are any, of the embeddings below them."""
    blocks = tuple(f"params/decoder/stack/block_{layer}/" for layer in range(count))
    return ("params/decoder/words/", "params/decoder/positions", *blocks) if count else ()


class PrefixedLM(Model):
    """A subclass sets `self.decoder` and makes the vectors that precede any keywords, any histories and the text."""

    def prefix(self, vectors: Float[Array, "B P D"], condition: Condition) -> Prefix:
        """Each sentence of the histories starts as the text will, so that the text is taken for one more of them."""
        tokens, history_places, pretrained = condition.keywords, 0, self.dimensions.pretrained
        if pretrained and pretrained.family == "llama":
            # Its words lie far from the origin. Around that, a step on one of an item's rows hardly helps the others.
            vectors += self.decoder.words.embedding.mean(0)
        if pretrained and pretrained.first_token is not None:
            # A Llama parks idle attention on that token, which it has had before every text.
            first = self.decoder.words.embed(jnp.full((len(vectors), 1), pretrained.first_token))
            vectors = jnp.concatenate([first, vectors], 1)
        if pretrained and self.config.reads_history:
            room = pretrained.max_positions - vectors.shape[1] - tokens.shape[1] - self.dimensions.max_tokens - 1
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
    pretrained: Annotated[str, MayChange.ON_RESUME] = "gpt2"
    dropout: Share = 0.1  # The rate within the decoder.
    # Rates by the product of the two prompt vectors (mf), by an MLP on them (mlp), or not at all.
    rating: Literal["none", "mf", "mlp"] = "none"
    rating_weight: Weight = 0.01  # The weight of the rating's squared error, beside 1 for the text.
    rating_token: bool = False  # As in CIER: a third vector tells the decoder the rating to explain.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rating_token and not self.predicts_rating:
            raise InputError("model.rating_token needs a predicted rating to explain. Set model.rating to mf or mlp.")

    @property
    def predicts_rating(self) -> bool:
        return self.rating != "none"

    @property
    def reads_rating(self) -> bool:
        return self.rating_token

    def build(self, dimensions: Dimensions, dtype: str) -> Model:
        return Pepler(self, dimensions, dtype)

    def tables(self, dimensions: Dimensions) -> dict[str, IdTable]:
        assert dimensions.pretrained is not None
        limit = 0.01 if dimensions.pretrained.family == "llama" else 0.1
        return {side: IdTable(side, dimensions.pretrained.width, limit) for side in ("user", "item")}

    def stages(self) -> tuple[Stage, ...]:
        weights = {"text": 1.0, "rating": self.rating_weight} if self.predicts_rating else {"text": 1.0}
        validation_weights = weights | ({"rating": self.validation_rating_weight} if self.predicts_rating else {})
        prompts = Stage("prompts", weights, validation_weights, frozen=("params/decoder/",))
        everything = Stage("everything", weights, validation_weights, frozen=lower_layers(self.frozen_layers))
        # The first stage keeps random prompts from spoiling pretrained weights, which under adapters never change.
        return (everything,) if self.lora_rank else (prompts, everything)


def _pair(condition: Condition) -> Float[Array, "B 2 D"]:
    return jnp.stack([condition.vectors["user"], condition.vectors["item"]], 1)


class Pepler(PrefixedLM):
    def setup(self) -> None:
        assert self.dimensions.pretrained is not None
        self.decoder = self.dimensions.pretrained.module(self.config.dropout, self.dtype, self.config.lora_rank)
        if self.config.rating == "mlp":
            self.rating_head = RatingHead(400, layers=3)
        if self.config.rating_token:
            self.rating_embedding = RatingEmbedding(self.dimensions.pretrained.width, 0.06)

    def predict_rating(self, condition: Condition) -> Float[Array, " B"]:
        pair = _pair(condition)
        if self.config.rating == "mf":
            return self.to_rating((pair[:, 0] * pair[:, 1]).sum(-1))
        return self.to_rating(self.rating_head(pair.reshape(len(pair), -1)))

    def prompt(self, condition: Condition, rating: Array | None = None) -> Float[Array, "B P D"]:
        """Training gives the true rating."""
        if not self.config.rating_token:
            return _pair(condition)
        rating = self.rating_to_explain(condition, self.predict_rating(condition)) if rating is None else rating
        return jnp.concatenate([_pair(condition), self.rating_embedding(self.on_unit_scale(rating))[:, None]], 1)

    def start(self, condition: Condition) -> tuple[None, Cache]:
        return self.start_from(self.prompt(condition), condition)

    def loss(self, condition: Condition, target: Target, key: PRNGKeyArray, train: bool) -> Terms:
        """Held-out rows are read as generation reads them, with the predicted rating."""
        prompt = self.prompt(condition, target.rating if train else None)
        terms = {"text": self.text_term(prompt, condition, target, dropout_seed(key, train))}
        if self.config.predicts_rating:
            terms["rating"] = self.rating_term(self.predict_rating(condition), target)
        return terms


CONFIG = PeplerConfig
