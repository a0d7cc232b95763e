"""The word embedding, the output layer and copying, with a cross-entropy that on a CPU never holds all the logits."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from exrec_jax.data.batching.batches import Budget
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.nn import backend
from exrec_jax.nn.layers import against_rows, matmul, sum_over_rows
from exrec_jax.nn.packing import Layout

# Few enough to stay near a CPU's cache.
_LOGITS_AT_ONCE = 2**23
# Finite, so that a row with nothing to copy has finite gradients.
_NEVER = -1e9


def symmetric_uniform(limit: float) -> Any:
    return lambda key, shape, dtype=jnp.float32: jax.random.uniform(key, shape, dtype, -limit, limit)


def _logits(hidden: Float[Array, "... D"], weights: Float[Array, "V D"], bias: Float[Array, " V"]) -> Array:
    return against_rows(hidden, weights.astype(hidden.dtype)) + bias


def _chunked(hidden: Array, words: Array, copies: Array | None, vocabulary: int) -> tuple[Array, Array, Array | None]:
    chunks = -(-len(words) * vocabulary // _LOGITS_AT_ONCE)
    extra = -len(words) % chunks
    hidden, words = jnp.pad(hidden, ((0, extra), (0, 0))), jnp.pad(words, (0, extra), constant_values=-1)
    copies = None if copies is None else jnp.pad(copies, ((0, extra), (0, 0))).reshape(chunks, -1, 2)
    return hidden.reshape(chunks, -1, hidden.shape[-1]), words.reshape(chunks, -1), copies


def _loss_with_copies(masses: Float[Array, "... 2"], copies: Float[Array, "... 2"], words: Array) -> Float[Array, ""]:
    """Both hold the log of the summed exp(score) of all choices, and of the right ones."""
    both = jnp.logaddexp(masses, copies)
    return jnp.where(words >= 0, both[..., 0] - both[..., 1], 0).sum()


def _loss_and_grads(
    logits: Float[Array, "N V"], words: Int[Array, " N"], copies: Float[Array, "N 2"] | None
) -> tuple[Array, Array, Array | None]:
    """Returns the summed loss and its gradients with respect to the logits and any copies."""
    real = words >= 0
    top = logits.max(-1, keepdims=True)
    exps = jnp.exp(logits - top)
    total = exps.sum(-1, keepdims=True)
    chosen = jnp.take_along_axis(logits, jnp.maximum(words, 0)[:, None], 1)
    right = words[:, None] == jnp.arange(logits.shape[-1])
    if copies is None:
        loss = jnp.where(real, (jnp.log(total) + top - chosen)[:, 0], 0).sum()
        return loss, exps * (real[:, None] / total) - right, None
    masses = jnp.concatenate([jnp.log(total) + top, chosen], 1)
    loss, (by_masses, by_copies) = jax.value_and_grad(_loss_with_copies, (0, 1))(masses, copies, words)
    return loss, exps * (by_masses[:, :1] / total) + right * by_masses[:, 1:], by_copies


@jax.custom_vjp
def summed_cross_entropy(
    hidden: Float[Array, "N D"],
    weights: Float[Array, "V D"],
    bias: Float[Array, " V"],
    words: Int[Array, " N"],
    copies: Float[Array, "N 2"] | None = None,
) -> Float[Array, ""]:
    """Sums -log softmax(W h + b)[word] over the words that are not padding, a chunk of rows at a time.

    With `copies`, which `Sources.masses` gives, the softmax also runs over the words that may be copied.
    """
    chunks, weights = _chunked(hidden, words, copies, len(weights)), weights.astype(hidden.dtype)
    return jax.lax.map(lambda chunk: _loss_and_grads(_logits(chunk[0], weights, bias), *chunk[1:])[0], chunks).sum()


def _forward(hidden: Array, weights: Array, bias: Array, words: Array, copies: Array | None) -> tuple[Array, Any]:
    """Takes the gradients while a chunk's logits are at hand, so that they are neither kept nor computed twice."""
    table = weights.astype(hidden.dtype)

    def visit(sums: tuple[Array, Array], chunk: Any) -> tuple[tuple[Array, Array], Any]:
        loss, grad, copies_grad = _loss_and_grads(_logits(chunk[0], table, bias), *chunk[1:])
        # A CPU sums columns this long several times faster as a product.
        bias_grad, grad = jnp.ones(len(grad)) @ grad, grad.astype(hidden.dtype)
        weight_grad = sum_over_rows(chunk[0], grad)
        by_row = (matmul(grad, table).astype(hidden.dtype), copies_grad)
        return (sums[0] + weight_grad, sums[1] + bias_grad), (loss, by_row)

    zeros = (jnp.zeros_like(weights.T), jnp.zeros_like(bias))
    chunks = _chunked(hidden, words, copies, len(weights))
    (weight_grad, bias_grad), (losses, by_row) = jax.lax.scan(visit, zeros, chunks)
    hidden_grad, copies_grad = jax.tree.map(lambda x: x.reshape(-1, x.shape[-1])[: len(hidden)], by_row)
    return losses.sum(), (hidden_grad, weight_grad.T, bias_grad, None, copies_grad)


summed_cross_entropy.defvjp(_forward, lambda grads, scale: jax.tree.map(lambda s: (s * scale).astype(s.dtype), grads))


def _negative_log_likelihood(
    logits: Float[Array, "B L V"], words: Int[Array, "B L"], copies: Float[Array, "B L 2"] | None
) -> Float[Array, ""]:
    """Picks by a mask, whose gradient fuses with the softmax's. That of a gather is a scatter into all the logits."""
    right = words[..., None] == jnp.arange(logits.shape[-1])
    if copies is None:
        return -jnp.where(right, jax.nn.log_softmax(logits), 0).sum()
    masses = jnp.stack([jax.nn.logsumexp(logits, -1), jnp.where(right, logits, 0).sum(-1)], -1)
    return _loss_with_copies(masses, copies, words)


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

    def loss(
        self, hidden: Float[Array, "B L D"], words: Int[Array, "B L"], budget: Budget, copies: Array | None = None
    ) -> Float[Array, ""]:
        """Sums the cross-entropy of the real words. Each device works through its own rows."""
        if not backend.current().chunks_loss:
            return _negative_log_likelihood(self.logits(hidden), words, copies)
        layout = Layout.of(words >= 0, budget.groups, budget.words)
        hidden = layout.pack(hidden).reshape(budget.groups, -1, hidden.shape[-1])
        words = (layout.pack(words + 1) - 1).reshape(budget.groups, -1)
        copies = None if copies is None else layout.pack(copies).reshape(budget.groups, -1, 2)
        return jax.vmap(summed_cross_entropy, (0, None, None, 0, 0))(
            hidden, self.output, self.bias, words, copies
        ).sum()

    def text_and_bag_losses(
        self,
        hidden: Array,
        words: Array,
        context: Float[Array, "B D"],
        bag: Int[Array, "B L"],
        budget: Budget,
        copies: Array | None = None,
    ) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """Returns `loss`, and the loss of each row's bag of words given its context. Unchunked, one product serves."""
        if backend.current().chunks_loss:
            return self.loss(hidden, words, budget, copies), bag_of_words_loss(self.logits(context), bag)
        logits = self.logits(jnp.concatenate([context[:, None], hidden], 1))
        return _negative_log_likelihood(logits[:, 1:], words, copies), bag_of_words_loss(logits[:, 0], bag)


class Sources(NamedTuple):
    """The words that an encoder read, which share one softmax with the vocabulary (Gu et al., 2016).

    The score for copying one is its key times the decoder's state, plus its offset. `before` is the word before each
    state. No word is copied once it is written, or a rare one would be said twice.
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
