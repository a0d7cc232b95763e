"""Copying (Gu et al., 2016): one softmax runs over the vocabulary and over the words that an encoder read."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from exrec_jax.data.batching.tokenizers import PAD

# Finite, so that a row with nothing to copy has finite gradients.
_NEVER = -1e9


class Sources(NamedTuple):
    """The words that may be copied. The score for copying one is its key times the decoder's state, plus its offset.

    `before` is the word before each state. No word is copied once it is written, or a rare one would be said twice.
    """

    tokens: Int[Array, "B K"]
    keys: Float[Array, "B K D"]
    offsets: Float[Array, "B K"]

    def scores(self, hidden: Float[Array, "B L D"], before: Int[Array, "B L"]) -> Float[Array, "B L K"]:
        scores = jnp.einsum("bld,bkd->blk", hidden.astype(jnp.float32), self.keys) + self.offsets[:, None]
        written = jnp.cumsum(self.tokens[:, None] == before[..., None], 1) > 0
        return jnp.where((self.tokens[:, None] == PAD) | written, _NEVER, scores)

    def masses(self, hidden: Float[Array, "B L D"], before: Array, words: Int[Array, "B L"]) -> Float[Array, "B L 2"]:
        """Returns the log of the summed exp(score) of all copies, and of those that are the right word."""
        scores = self.scores(hidden, before)
        right = jnp.where(self.tokens[:, None] == words[..., None], scores, _NEVER)
        return jnp.stack([jax.nn.logsumexp(scores, -1), jax.nn.logsumexp(right, -1)], -1)

    def added_to(self, logits: Float[Array, "B L V"], hidden: Array, before: Array) -> Float[Array, "B L V"]:
        """Returns logits whose softmax is the chance of each word, whether it is written or copied."""

        def row(logits: Array, scores: Array, tokens: Array) -> Array:
            top, same = scores.max(-1, keepdims=True), tokens[:, None] == tokens
            copied = top + jnp.log(jnp.matmul(jnp.exp(scores - top), same, precision="highest"))
            both = jnp.logaddexp(logits[:, tokens], copied)
            return logits.at[:, tokens].set(both, mode="drop", wrap_negative_indices=False)

        return jax.vmap(row)(logits, self.scores(hidden, before), self.tokens)


class Pointer(nn.Module):
    """Scores a copy by a share of the word's own logit, which keeps the grammar, and by what the encoder made of it."""

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "B K"], encoded: Float[Array, "B K D"], output: Float[Array, "V D"], bias: Array
    ) -> Sources:
        width = encoded.shape[-1]
        share = nn.sigmoid(self.param("share", nn.initializers.zeros, ()))
        learned = nn.Dense(width + 1, kernel_init=nn.initializers.zeros)(encoded.astype(jnp.float32))
        keys = share * jnp.take(output, tokens, axis=0, mode="clip") + learned[..., :-1] / width
        return Sources(tokens, keys, share * jnp.take(bias, tokens, mode="clip") + learned[..., -1])
