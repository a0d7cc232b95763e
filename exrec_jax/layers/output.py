"""The word embedding and output layer, with a cross-entropy that on a CPU never holds all of a batch's logits."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from exrec_jax import backend
from exrec_jax.batching.batches import Budget
from exrec_jax.layers.packing import Layout
from exrec_jax.layers.products import against_rows, matmul, sum_over_rows

# Few enough to stay near a CPU's cache.
_LOGITS_AT_ONCE = 2**23


def symmetric_uniform(limit: float) -> Any:
    return lambda key, shape, dtype=jnp.float32: jax.random.uniform(key, shape, dtype, -limit, limit)


def _logits(hidden: Float[Array, "... D"], weights: Float[Array, "V D"], bias: Float[Array, " V"]) -> Array:
    return against_rows(hidden, weights.astype(hidden.dtype)) + bias


def _chunked(hidden: Array, words: Array, vocabulary: int) -> tuple[Array, Array]:
    chunks = -(-len(words) * vocabulary // _LOGITS_AT_ONCE)
    extra = -len(words) % chunks
    hidden, words = jnp.pad(hidden, ((0, extra), (0, 0))), jnp.pad(words, (0, extra), constant_values=-1)
    return hidden.reshape(chunks, -1, hidden.shape[-1]), words.reshape(chunks, -1)


def _loss_and_grad(logits: Float[Array, "N V"], words: Int[Array, " N"]) -> tuple[Array, Array]:
    """Returns the summed loss and its gradient with respect to the logits."""
    real = words >= 0
    top = logits.max(-1, keepdims=True)
    exps = jnp.exp(logits - top)
    total = exps.sum(-1, keepdims=True)
    chosen = jnp.take_along_axis(logits, jnp.maximum(words, 0)[:, None], 1)
    grad = exps * (real[:, None] / total) - (words[:, None] == jnp.arange(logits.shape[-1]))
    return jnp.where(real, (jnp.log(total) + top - chosen)[:, 0], 0).sum(), grad


@jax.custom_vjp
def summed_cross_entropy(
    hidden: Float[Array, "N D"], weights: Float[Array, "V D"], bias: Float[Array, " V"], words: Int[Array, " N"]
) -> Float[Array, ""]:
    """Sums -log softmax(W h + b)[word] over the words that are not padding, a chunk of rows at a time."""
    chunks, weights = _chunked(hidden, words, len(weights)), weights.astype(hidden.dtype)
    return jax.lax.map(lambda chunk: _loss_and_grad(_logits(chunk[0], weights, bias), chunk[1])[0], chunks).sum()


def _forward(hidden: Array, weights: Array, bias: Array, words: Array) -> tuple[Array, tuple[Array, Array, Array]]:
    """Takes the gradients while a chunk's logits are at hand, so that they are neither kept nor computed twice."""
    table = weights.astype(hidden.dtype)

    def visit(sums: tuple[Array, Array], chunk: tuple[Array, Array]) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        loss, grad = _loss_and_grad(_logits(chunk[0], table, bias), chunk[1])
        # A CPU sums columns this long several times faster as a product.
        bias_grad, grad = jnp.ones(len(grad)) @ grad, grad.astype(hidden.dtype)
        weight_grad = sum_over_rows(chunk[0], grad)
        return (sums[0] + weight_grad, sums[1] + bias_grad), (loss, matmul(grad, table).astype(hidden.dtype))

    zeros = (jnp.zeros_like(weights.T), jnp.zeros_like(bias))
    (weight_grad, bias_grad), (losses, hidden_grad) = jax.lax.scan(visit, zeros, _chunked(hidden, words, len(weights)))
    return losses.sum(), (hidden_grad.reshape(-1, hidden.shape[-1])[: len(hidden)], weight_grad.T, bias_grad)


summed_cross_entropy.defvjp(_forward, lambda grads, scale: (*((s * scale).astype(s.dtype) for s in grads), None))


def _negative_log_likelihood(logits: Float[Array, "B L V"], words: Int[Array, "B L"]) -> Float[Array, ""]:
    """Picks by a mask, whose gradient fuses with the softmax's. That of a gather is a scatter into all the logits."""
    return -jnp.where(words[..., None] == jnp.arange(logits.shape[-1]), jax.nn.log_softmax(logits), 0).sum()


def bag_of_words_loss(logits: Float[Array, "B V"], words: Int[Array, "B L"]) -> Float[Array, ""]:
    """Sums -log p(word) over each row's own words, under one distribution for the row."""
    chosen = jnp.take_along_axis(jax.nn.log_softmax(logits), jnp.maximum(words, 0), 1)
    return -jnp.where(words >= 0, chosen, 0).sum()


class TokenEmbedding(nn.Module):
    """Word vectors in, word scores out. `output_width` gives the output a matrix of its own; None ties the two.

    Flax's Embed has neither that matrix nor an output bias, and runs store all three under this one module.
    """

    size: int
    width: int
    output_width: int | None = None
    use_bias: bool = True
    limit: float = 0.1

    def setup(self) -> None:
        matrix = functools.partial(self.param, init_fn=symmetric_uniform(self.limit))
        self.embedding = matrix("embedding", shape=(self.size, self.width))
        tied = self.output_width is None
        self.output = self.embedding if tied else matrix("output", shape=(self.size, self.output_width))
        self.bias = self.param("bias", nn.initializers.zeros, (self.size,)) if self.use_bias else jnp.zeros(self.size)

    def embed(self, tokens: Int[Array, "..."]) -> Float[Array, "... D"]:
        return jnp.take(self.embedding, tokens, axis=0, mode="clip")

    def logits(self, hidden: Float[Array, "... D"]) -> Float[Array, "... V"]:
        return _logits(hidden, self.output, self.bias)

    def loss(self, hidden: Float[Array, "B L D"], words: Int[Array, "B L"], budget: Budget) -> Float[Array, ""]:
        """Sums the cross-entropy of the real words. Each device works through its own rows."""
        if not backend.current().chunks_loss:
            return _negative_log_likelihood(self.logits(hidden), words)
        layout = Layout.of(words >= 0, budget.groups, budget.words)
        hidden = layout.pack(hidden).reshape(budget.groups, -1, hidden.shape[-1])
        words = (layout.pack(words + 1) - 1).reshape(budget.groups, -1)
        return jax.vmap(summed_cross_entropy, (0, None, None, 0))(hidden, self.output, self.bias, words).sum()

    def text_and_bag_losses(
        self, hidden: Array, words: Array, context: Float[Array, "B D"], bag: Int[Array, "B L"], budget: Budget
    ) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """Returns `loss`, and the loss of each row's bag of words given its context. Unchunked, one product serves."""
        if backend.current().chunks_loss:
            return self.loss(hidden, words, budget), bag_of_words_loss(self.logits(context), bag)
        logits = self.logits(jnp.concatenate([context[:, None], hidden], 1))
        return _negative_log_likelihood(logits[:, 1:], words), bag_of_words_loss(logits[:, 0], bag)
