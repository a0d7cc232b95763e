"""What the models that write with GPT-2 share."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from exrec_jax.data.batching.batches import Condition, Target
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.models.interface import Model, ModelConfig, Term, Weight, per_word
from exrec_jax.nn.gpt2 import Prefix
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
