"""Copying, against one softmax over the vocabulary and the sources laid end to end."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from exrec_jax.data.batching.batches import Budget
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.nn import backend
from exrec_jax.nn.output import Sources, TokenEmbedding

WORDS = TokenEmbedding(7, 4)
# A word that stands twice, the vocabulary's first and last, and a row with nothing to copy.
TOKENS = np.array([[3, PAD, 3, 5], [0, 6, PAD, PAD], [PAD] * 4, [2, 2, 2, 1]])
TARGETS = np.array([[3, 4, 5], [6, 0, PAD], [6, PAD, PAD], [1, 2, 0]])
BEFORE = np.array([[4, 3, 4], [4, 6, 0], [4, 6, PAD], [4, 1, 2]])
OPEN = np.array([[~np.isin(TOKENS[row], [PAD, *BEFORE[row, : at + 1]]) for at in range(3)] for row in range(4)])


def drawn(seed):
    random = np.random.default_rng(seed)
    shapes = {"embedding": (7, 4), "bias": (7,), "hidden": (4, 3, 4), "keys": (4, 4, 4), "offsets": (4, 4)}
    return {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}


def chances(x):
    written = x["hidden"] @ x["embedding"].T + x["bias"]
    copied = x["hidden"] @ x["keys"].mT + x["offsets"][:, None]
    each = jax.nn.softmax(jnp.concatenate([written, jnp.where(OPEN, copied, -jnp.inf)], -1))
    return each[..., :7] + each[..., 7:] @ jax.nn.one_hot(TOKENS, 7)


@pytest.mark.parametrize("seed", range(3))
def test_a_words_chance_is_that_of_writing_it_plus_that_of_each_copy(seed):
    x = drawn(seed)
    sources = Sources(TOKENS, x["keys"], x["offsets"])
    logits = jax.jit(Sources.added_to)(sources, x["hidden"] @ x["embedding"].T + x["bias"], x["hidden"], BEFORE)
    np.testing.assert_allclose(jax.nn.softmax(logits), jax.jit(chances)(x), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("choices", [backend.CPU, backend.TPU], ids=["as on a CPU", "as on an accelerator"])
def test_the_loss_and_its_gradients_are_those_of_these_chances(choices):
    def ours(x):
        copies = Sources(TOKENS, x["keys"], x["offsets"]).masses(x["hidden"], BEFORE, TARGETS)
        params = {"params": {"embedding": x["embedding"], "bias": x["bias"]}}
        return 0.3 * WORDS.apply(params, x["hidden"], TARGETS, Budget(2, 5), copies, method="loss")

    def plain(x):
        return -0.3 * (jnp.log(chances(x)) * jax.nn.one_hot(TARGETS, 7)).sum()

    with backend.assuming(choices):
        mine, expected = (jax.tree.leaves(jax.jit(jax.value_and_grad(loss))(drawn(0))) for loss in (ours, plain))
    for pair in zip(mine, expected, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-5)
