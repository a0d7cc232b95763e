"""PETER (Li, Zhang and Chen, 2021): one Transformer over [user, item, keywords, words]. With a feature it is PETER+."""

import dataclasses
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from exrec_jax.batching.batches import Condition, Target
from exrec_jax.layers.attention import Memory
from exrec_jax.layers.dropout import dropout_seed
from exrec_jax.layers.output import TokenEmbedding, bag_of_words_loss
from exrec_jax.layers.packing import Layout
from exrec_jax.layers.rating import RatingEmbedding, RatingHead
from exrec_jax.layers.transformer import Architecture, Cache, Transformer, causal, sinusoids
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
    require_even_heads,
)


@dataclasses.dataclass(frozen=True)
class PeterConfig(ModelConfig):
    layers: Count = 2
    width: Count = 512
    feed_forward: Count = 2048
    heads: Count = 2
    dropout: Share = 0.2
    tie_embeddings: bool = False
    id_range: Weight = 0.1
    rating_token: bool = False
    rating_weight: Weight = 0.1
    context_weight: Weight = 1.0
    text_weight: Weight = 1.0

    reads_keywords: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_even_heads(self.width, self.heads)

    @property
    def reads_rating(self) -> bool:
        return self.rating_token

    def build(self, dimensions: Dimensions, dtype: str) -> Model:
        return Peter(self, dimensions, dtype)

    def tables(self, dimensions: Dimensions) -> dict[str, IdTable]:
        return {"user": IdTable("user", self.width, self.id_range), "item": IdTable("item", self.width, self.id_range)}

    def stages(self) -> tuple[Stage, ...]:
        weights = {"rating": self.rating_weight, "context": self.context_weight, "text": self.text_weight}
        return (Stage("joint", weights, validation_weights={"text": 1, "rating": 1}),)


def peter_pattern(length: int) -> Bool[np.ndarray, "L L"]:
    """Causal, except that the user also sees the item."""
    pattern = causal(length)
    pattern[0, 1] = True
    return pattern


class Peter(Model):
    """Diffusion-EXR extends this through `encode`, `embed` and `corrupt`."""

    def setup(self) -> None:
        config = self.config
        self.words = TokenEmbedding(
            self.dimensions.vocabulary, config.width, None if config.tie_embeddings else config.width
        )
        self.decoder = Transformer(self.architecture(config.layers, config.reads_history))
        self.rating_head = RatingHead(config.width)
        if config.rating_token:
            self.rating_embedding = RatingEmbedding(config.width)

    def architecture(self, layers: int, cross_attention: bool) -> Architecture:
        sizes = (self.config.width, self.config.heads, self.config.feed_forward, self.config.dropout)
        return Architecture(layers, *sizes, cross_attention=cross_attention, dtype=self.dtype)

    def encode(self, condition: Condition, seed: Array | None = None) -> Memory | None:
        return None

    def embed(self, tokens: Int[Array, "..."]) -> Float[Array, "... D"]:
        return self.words.embed(tokens) * self.config.width**0.5

    def corrupt(self, x: Float[Array, "B L D"], key: PRNGKeyArray) -> Float[Array, "B L D"] | None:
        """Returns the decoder's inputs as training sees them, or None if they are the clean ones."""
        return None

    def prefix(self, condition: Condition, rating: Array | None) -> tuple[Float[Array, "B P D"], Bool[Array, "B P"]]:
        """Returns [user, item, rating if given, keywords...] and which of them are there."""
        always = [condition.vectors[name] * self.config.width**0.5 for name in ("user", "item")]
        if rating is not None:
            always.append(self.rating_embedding(self.on_unit_scale(rating)))
        x = jnp.concatenate([jnp.stack(always, 1), self.embed(condition.keywords)], 1)
        return x, jnp.pad(condition.keywords >= 0, ((0, 0), (len(always), 0)), constant_values=True)

    def read(self, x: Float[Array, "B L D"], layout: Layout, memory: Memory | None) -> tuple[Array, Any]:
        length = x.shape[1]
        x = layout.pack(x + sinusoids(length, self.config.width))
        hidden, layers = self.decoder(x, layout, peter_pattern(length), memory)
        return layout.unpack(hidden), layers

    def loss(self, condition: Condition, target: Target, key: PRNGKeyArray, train: bool) -> Terms:
        """Rating from the first place, context from the second, the next word from the rest (Eqs. 7 to 12)."""
        seed, budget = dropout_seed(key, train), condition.budget
        memory = self.encode(condition, seed)

        def run(x: Array, rating: Array) -> tuple[Array, Array]:
            prefix, mask = self.prefix(condition, rating if self.config.rating_token else None)
            capacity = None if budget.words is None else budget.words + mask.size // budget.groups
            layout = Layout.of(jnp.concatenate([mask, target.words >= 0], 1), budget.groups, capacity, seed)
            hidden = self.read(jnp.concatenate([prefix, x], 1), layout, memory)[0]
            return hidden, self.words.loss(hidden[:, mask.shape[1] :], target.words, budget)

        clean = self.embed(self.shifted(target))
        noisy = self.corrupt(clean, key)
        hidden, text = run(clean if noisy is None else noisy, target.rating)
        predicted, bag = self.around_mean(self.rating_head(hidden[:, 0])), self.unordered(target)
        terms = {
            "rating": self.rating_term(predicted, target),
            "context": per_word(bag_of_words_loss(self.words.logits(hidden[:, 1]), bag), bag),
            "text": per_word(text, target.words),
        }
        if not train and (noisy is not None or self.config.rating_token):
            terms["inference_text"] = per_word(run(clean, self.asked_or(condition, predicted))[1], target.words)
        return terms

    def rating_from(self, condition: Condition, memory: Memory | None) -> Float[Array, " B"]:
        x, mask = self.prefix(condition, None)
        return self.around_mean(self.rating_head(self.read(x[:, :2], Layout.of(mask[:, :2]), memory)[0][:, 0]))

    def predict_rating(self, condition: Condition) -> Float[Array, " B"]:
        return self.rating_from(condition, self.encode(condition))

    def start(self, condition: Condition) -> tuple[Any, Cache]:
        memory = self.encode(condition)
        rating = self.asked_or(condition, self.rating_from(condition, memory)) if self.config.rating_token else None
        x, mask = self.prefix(condition, rating)
        cache = Cache.after(self.read(x, Layout.of(mask), memory)[1], mask, self.dimensions.max_tokens + 1)
        return (memory, x, mask), cache

    def step(self, memory: Any, carry: Cache, token: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Cache]:
        x = self.embed(token) + sinusoids(carry.mask.shape[1], self.config.width)[carry.index]
        hidden, carry = self.decoder.step(x, carry, memory[0])
        return self.words.logits(hidden), carry


CONFIG = PeterConfig
