"""GPT-2 with a key-value cache and a prefix of arbitrary vectors."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from exrec_jax.data.batching.batches import Budget
from exrec_jax.nn.output import TokenEmbedding
from exrec_jax.nn.packing import Layout
from exrec_jax.nn.transformer import Architecture, Cache, Transformer, causal_mask


def gpt2_architecture(
    layers: int, width: int, heads: int, feed_forward: int, dropout: float, dtype: str, epsilon: float = 1e-5
) -> Architecture:
    return Architecture(layers, width, heads, feed_forward, dropout, "gelu_tanh", True, epsilon, dtype=dtype)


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


class GPT2(nn.Module):
    """A masked place in the prefix takes no position, so a row reads the same however its prefix is padded."""

    shape: Architecture
    vocabulary: int
    max_positions: int

    def setup(self) -> None:
        self.words = TokenEmbedding(self.vocabulary, self.shape.width, use_bias=False, limit=0.1)
        self.positions = self.param("positions", nn.initializers.normal(0.02), (self.max_positions, self.shape.width))
        self.stack = Transformer(self.shape)

    def _placed(self, x: Float[Array, "B L D"], mask: Bool[Array, "B L"]) -> Float[Array, "B L D"]:
        return x + jnp.take(self.positions, jnp.cumsum(mask, 1) - 1, axis=0, mode="clip")

    def __call__(
        self, prefix: Prefix, tokens: Int[Array, "B L"], budget: Budget, seed: Array | None = None
    ) -> Float[Array, "B L D"]:
        """Returns the last layer's state at each of `tokens`; `self.words` turns it into logits or a loss."""
        mask, length = jnp.concatenate([prefix.mask, tokens >= 0], 1), prefix.mask.shape[1]
        layout = Layout.of(mask, budget.groups, prefix.capacity(budget, budget.words), seed)
        x = self._placed(jnp.concatenate([prefix.vectors, self.words.embed(tokens)], 1), mask)
        return layout.unpack(self.stack(layout.pack(x), layout, causal_mask(mask.shape[1]))[0])[:, length:]

    def start(self, prefix: Prefix, budget: Budget, room: int) -> Cache:
        vectors, mask, _ = prefix
        layout = Layout.of(mask, budget.groups, prefix.capacity(budget, 0))
        layers = self.stack(layout.pack(self._placed(vectors, mask)), layout, causal_mask(mask.shape[1]))[1]
        return Cache.after(layers, mask, room)

    def step(self, cache: Cache, token: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Cache]:
        x = self.words.embed(token) + jnp.take(self.positions, cache.mask.sum(1), axis=0, mode="clip")
        hidden, cache = self.stack.step(x, cache)
        return self.words.logits(hidden), cache
