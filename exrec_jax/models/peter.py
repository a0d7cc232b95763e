"""PETER (Li, Zhang and Chen, 2021): one Transformer over [user, item, keywords, words]. With a feature it is PETER+."""

import dataclasses
from typing import Any, ClassVar, Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from exrec_jax.data.batching.batches import Condition, Target
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.models.interface import (
    BIAS_TABLES,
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
from exrec_jax.nn.layers import RatingEmbedding, RatingHead
from exrec_jax.nn.output import Sources, TokenEmbedding
from exrec_jax.nn.packing import Layout, dropout_seed
from exrec_jax.nn.transformer import Architecture, Cache, Memory, Transformer, causal_mask, sinusoids


@dataclasses.dataclass(frozen=True)
class PeterConfig(ModelConfig):
    """Symbols and equations are those of the Diffusion-EXR paper, which restates PETER."""

    layers: Count = 2  # L, the decoder's depth.
    width: Count = 512  # d, the size of every embedding and hidden state.
    feed_forward: Count = 2048  # The inner width of FFN (Eq. 5).
    heads: Count = 2  # h, the attention heads (Eq. 3).
    dropout: Share = 0.2  # The rate for inputs, attention weights, FFN's inner layer and each residual branch.
    tie_embeddings: bool = False  # The word embeddings W also serve as the output matrix W^v (Eqs. 9 and 11).
    id_range: Weight = 0.1  # The user and item embeddings U and I start uniform within plus or minus this.
    # The paper's MLP on the first place (Eq. 7), or a bias for each user and item, which overfits far less.
    rating: Literal["mlp", "biases"] = "mlp"
    rating_token: bool = False  # Not in the papers: the decoder also reads the rating to explain.
    rating_weight: Weight = 0.1  # lambda_r, the weight of the rating's squared error (Eqs. 8 and 13).
    context_weight: Weight = 1.0  # lambda_ctx, the weight of predicting the sentence's bag of words (Eq. 10).
    text_weight: Weight = 1.0  # lambda_w, the weight of predicting the next word (Eq. 12).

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
        ids = {"user": IdTable("user", self.width, self.id_range), "item": IdTable("item", self.width, self.id_range)}
        return ids | BIAS_TABLES if self.rating == "biases" else ids

    def stages(self) -> tuple[Stage, ...]:
        weights = {"rating": self.rating_weight, "context": self.context_weight, "text": self.text_weight}
        return (Stage("joint", weights, validation_weights={"text": 1, "rating": 1}),)


def peter_mask(length: int) -> Bool[np.ndarray, "L L"]:
    """Causal, except that the user also sees the item."""
    mask = causal_mask(length)
    mask[0, 1] = True
    return mask


class Peter(Model):
    """Diffusion-EXR extends this through `encode`, `sources`, `embed` and `corrupt`."""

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

    def sources(self, condition: Condition, memory: Memory | None) -> Sources | None:
        """Returns the words that the decoder may copy, if it copies."""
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

    def decode(self, x: Float[Array, "B L D"], layout: Layout, memory: Memory | None) -> tuple[Array, Any]:
        length = x.shape[1]
        x = layout.pack(x + sinusoids(length, self.config.width))
        hidden, layers = self.decoder(x, layout, peter_mask(length), memory)
        return layout.unpack(hidden), layers

    def loss(self, condition: Condition, target: Target, key: PRNGKeyArray, train: bool) -> Terms:
        """Rating from the first place, context from the second, the next word from the rest (Eqs. 7 to 12)."""
        seed, budget = dropout_seed(key, train), condition.budget
        memory, bag = self.encode(condition, seed), self.bag_of_words(target)
        sources, before = self.sources(condition, memory), self.shift_right(target)

        def run(x: Array, rating: Array) -> tuple[Array, Array, Array]:
            prefix, mask = self.prefix(condition, rating if self.config.rating_token else None)
            capacity = None if budget.words is None else budget.words + mask.size // budget.groups
            layout = Layout.of(jnp.concatenate([mask, target.words >= 0], 1), budget.groups, capacity, seed)
            hidden = self.decode(jnp.concatenate([prefix, x], 1), layout, memory)[0]
            before_words = hidden[:, mask.shape[1] :]
            copies = None if sources is None else sources.masses(before_words, before, target.words)
            losses = self.words.text_and_bag_losses(before_words, target.words, hidden[:, 1], bag, budget, copies)
            return hidden[:, 0], *losses

        clean = self.embed(before)
        noisy = self.corrupt(clean, key)
        first, text, context = run(clean if noisy is None else noisy, target.rating)
        predicted = self.rate(condition, first)
        terms = {
            "rating": self.rating_term(predicted, target),
            "context": per_word(context, bag),
            "text": per_word(text, target.words),
        }
        if not train and (noisy is not None or self.config.rating_token):
            _, text, _ = run(clean, self.rating_to_explain(condition, predicted))
            terms["inference_text"] = per_word(text, target.words)
        return terms

    def rate(self, condition: Condition, first: Float[Array, "B D"]) -> Float[Array, " B"]:
        if self.config.rating == "biases":
            return self.rating_from_biases(condition)
        return self.to_rating(self.rating_head(first))

    def decode_rating(self, condition: Condition, memory: Memory | None) -> Float[Array, " B"]:
        x, mask = self.prefix(condition, None)
        return self.rate(condition, self.decode(x[:, :2], Layout.of(mask[:, :2]), memory)[0][:, 0])

    def predict_rating(self, condition: Condition) -> Float[Array, " B"]:
        return self.decode_rating(condition, self.encode(condition))

    def start(self, condition: Condition) -> tuple[Any, Any]:
        memory, rating = self.encode(condition), None
        if self.config.rating_token:
            rating = self.rating_to_explain(condition, self.decode_rating(condition, memory))
        x, mask = self.prefix(condition, rating)
        cache = Cache.after(self.decode(x, Layout.of(mask), memory)[1], mask, self.dimensions.max_tokens + 1)
        sources = self.sources(condition, memory)
        return (memory, sources, x, mask), (cache, None if sources is None else sources.tokens)

    def step(self, memory: Any, carry: Any, token: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Any]:
        (encoded, sources, *_), (cache, unwritten) = memory, carry
        x = self.embed(token) + sinusoids(cache.mask.shape[1], self.config.width)[cache.index]
        hidden, cache = self.decoder.step(x, cache, encoded)
        logits = self.words.logits(hidden)
        if sources is None:
            return logits, (cache, None)
        logits = sources._replace(tokens=unwritten).added_to(logits[:, None], hidden[:, None], token[:, None])
        return logits[:, 0], (cache, jnp.where(unwritten == token[:, None], PAD, unwritten))


CONFIG = PeterConfig
