"""The Transformer with embeddings around it: a causal language model (GPT-2, Llama) and a text encoder (BERT)."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from exrec_jax.data.batching.batches import Budget
from exrec_jax.nn.layers import LayerNorm
from exrec_jax.nn.output import TokenEmbedding
from exrec_jax.nn.packing import Layout
from exrec_jax.nn.transformer import Architecture, Cache, Transformer, causal_mask


def gpt2_architecture(
    layers: int, width: int, heads: int, feed_forward: int, dropout: float, dtype: str, epsilon: float = 1e-5
) -> Architecture:
    sizes = (layers, width, heads, feed_forward)
    return Architecture(*sizes, dropout, "gelu_tanh", pre_norm=True, epsilon=epsilon, dtype=dtype, inner_dropout=False)


class Prefix(NamedTuple):
    """What precedes the text. The batch's budget for histories bounds the real tokens among `history_places`."""

    vectors: Float[Array, "B P D"]
    mask: Bool[Array, "B P"]
    history_places: int = 0

    def capacity(self, budget: Budget, words: int | None) -> int | None:
        """Returns the most real tokens in one group of rows: those of the prefix, and `words` more."""
        history = budget.history if self.history_places else 0
        if words is None or history is None:
            return None
        rows, places = self.mask.shape
        return words + history + (places - self.history_places) * rows // budget.groups


class CausalLM(nn.Module):
    """Continues a prefix of vectors. A masked place takes no position, so padding changes nothing."""

    shape: Architecture
    vocabulary: int
    max_positions: int = 0  # The rows of a learned table of positions, if there is one.
    tied: bool = True

    def setup(self) -> None:
        width = self.shape.width
        self.words = TokenEmbedding(self.vocabulary, width, None if self.tied else width, use_bias=False)
        if self.max_positions:
            self.positions = self.param("positions", nn.initializers.normal(0.02), (self.max_positions, width))
        self.stack = Transformer(self.shape)

    def _placed(self, x: Float[Array, "B L D"], places: Int[Array, "B L"], past: Sequence[Cache]) -> Array:
        if not self.max_positions:
            return x
        earlier = sum(cache.mask.sum(1, keepdims=True) for cache in past)
        return x + jnp.take(self.positions, earlier + places, axis=0, mode="clip")

    def __call__(
        self, prefix: Prefix, tokens: Int[Array, "B L"], budget: Budget, seed: Array | None = None
    ) -> Float[Array, "B L D"]:
        """Returns the last layer's state at each of `tokens`; `self.words` turns it into logits or a loss."""
        mask, length = jnp.concatenate([prefix.mask, tokens >= 0], 1), prefix.mask.shape[1]
        layout = Layout.of(mask, budget.groups, prefix.capacity(budget, budget.words), seed)
        x = self._placed(jnp.concatenate([prefix.vectors, self.words.embed(tokens)], 1), mask.cumsum(1) - 1, ())
        return layout.unpack(self.stack(layout.pack(x), layout, causal_mask(mask.shape[1]))[0])[:, length:]

    def start(self, prefix: Prefix, budget: Budget, room: int, past: Sequence[Cache] = ()) -> Cache:
        """Reads a prefix that follows `past`, and returns its cache, with room for that many more tokens."""
        vectors, mask, _ = prefix
        layout = Layout.of(mask, budget.groups, prefix.capacity(budget, 0))
        x = layout.pack(self._placed(vectors, mask.cumsum(1) - 1, past))
        return Cache.after(self.stack(x, layout, causal_mask(mask.shape[1]), past=past)[1], mask, room)

    def step(
        self, cache: Cache, token: Int[Array, " B"], past: Sequence[Cache] = ()
    ) -> tuple[Float[Array, "B V"], Cache]:
        x = self._placed(self.words.embed(token[:, None]), cache.mask.sum(1, keepdims=True), past)
        hidden, cache = self.stack.step(x[:, 0], cache, past=past)
        return self.words.logits(hidden.astype(self.shape.dtype)), cache


class Texts(NamedTuple):
    """Rows of tokens, with PAD where there is none. A row may hold several texts, which do not see each other."""

    tokens: Int[Array, "B L"]
    types: Int[Array, "B L"]  # 1 in the second half of a pair, and otherwise 0.
    segments: Int[Array, "B L"]  # The same number throughout one text.

    def visible(self) -> Bool[Array, "B L L"]:
        return (self.segments[:, :, None] == self.segments[:, None]) & (self.tokens >= 0)[:, None]


class TextEncoder(nn.Module):
    """Gives each token a state that depends on its whole text. A table of no rows is left out."""

    shape: Architecture
    vocabulary: int
    max_positions: int
    token_types: int
    first_position: int = 0

    def setup(self) -> None:
        sizes = (self.vocabulary, self.max_positions, self.token_types)
        self.words, self.positions, self.types = (TokenEmbedding(n, self.shape.width, use_bias=False) for n in sizes)
        self.norm = LayerNorm(self.shape.epsilon, "float32")
        self.stack = Transformer(self.shape)

    def embed(self, texts: Texts) -> Float[Array, "B L D"]:
        """Returns the states that enter the first layer."""
        places = self.first_position + jnp.tril(texts.visible(), -1).sum(-1)
        parts = ((self.words, texts.tokens), (self.positions, places), (self.types, texts.types))
        x = sum(table.embed(rows.reshape(-1)) for table, rows in parts if table.size)
        return self.norm(x).reshape(*places.shape, -1)  # type: ignore[arg-type]

    def __call__(
        self, texts: Texts, seed: Array | None = None, layers: range | None = None, states: Array | None = None
    ) -> Float[Array, "B L D"]:
        """Runs all the layers, or only `layers`. Those that begin above the first need the `states` from below."""
        if states is None and layers and layers.start:
            raise ValueError(f"Layer {layers.start} needs the states that the layers below it returned.")
        layout = Layout.of(texts.tokens >= 0, seed=seed)
        x = layout.pack(self.embed(texts) if states is None else states)
        return layout.unpack(self.stack(x, layout, texts.visible(), layers=layers)[0])
