"""What the models that write with GPT-2 share."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from exrec_jax.batching.batches import Condition, Target
from exrec_jax.layers.transformer import Cache
from exrec_jax.models.interface import Model, Term, per_word


def lower_layers(count: int) -> tuple[str, ...]:
    """Returns the paths of GPT-2's first `count` blocks and, if there are any, of the embeddings below them."""
    blocks = tuple(f"params/decoder/stack/block_{layer}/" for layer in range(count))
    return ("params/decoder/words/", "params/decoder/positions", *blocks) if count else ()


class PrefixedGPT2(Model):
    """A subclass sets `self.decoder` and makes the vectors that precede any keywords and the text."""

    def with_keywords(self, vectors: Float[Array, "B P D"], condition: Condition) -> tuple[Array, Bool[Array, "B Q"]]:
        mask = jnp.pad(condition.keywords >= 0, ((0, 0), (vectors.shape[1], 0)), constant_values=True)
        return jnp.concatenate([vectors, self.decoder.words.embed(condition.keywords)], 1), mask

    def text_term(self, vectors: Array, condition: Condition, target: Target, seed: Array | None) -> Term:
        hidden = self.decoder(*self.with_keywords(vectors, condition), self.shift_right(target), condition.budget, seed)
        return per_word(self.decoder.words.loss(hidden, target.words, condition.budget), target.words)

    def start_from(self, vectors: Float[Array, "B P D"], condition: Condition) -> tuple[None, Cache]:
        return None, self.decoder.start(*self.with_keywords(vectors, condition), self.dimensions.max_tokens + 1)

    def step(self, memory: Any, carry: Cache, token: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Cache]:
        return self.decoder.step(carry, token)
