import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import log_softmax

from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.nn.output import bag_of_words_loss, summed_cross_entropy


def by_optax(hidden, weights, bias, words):
    losses = optax.softmax_cross_entropy_with_integer_labels(hidden @ weights.T + bias, jnp.maximum(words, 0))
    return (losses * (words != PAD)).sum()


@pytest.mark.parametrize(("rows", "vocabulary"), [(7, 11), (421, 20_000)], ids=["one chunk", "uneven chunks"])
def test_chunked_cross_entropy_and_its_gradient_equal_optaxs(rows, vocabulary):
    random = np.random.default_rng(rows)
    arrays = [random.normal(size=shape).astype(np.float32) for shape in ((rows, 4), (vocabulary, 4), vocabulary)]
    words = np.where(np.arange(rows) % 3 == 1, PAD, random.integers(0, vocabulary, rows))
    ours, theirs = (
        jax.jit(jax.value_and_grad(lambda *arrays, loss=loss: 0.3 * loss(*arrays), (0, 1, 2)))(*arrays, words)
        for loss in (summed_cross_entropy, by_optax)
    )
    for mine, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(mine, expected, rtol=1e-4, atol=1e-4)
    assert 0.3 * float(jax.jit(summed_cross_entropy)(*arrays, words)) == pytest.approx(float(theirs[0]), rel=1e-5)


def test_each_rows_bag_is_scored_against_its_own_words():
    logits = np.random.default_rng(0).normal(size=(2, 5)).astype(np.float32)
    loss = jax.jit(bag_of_words_loss)(logits, np.array([[3, 3, 1], [0, PAD, PAD]]))
    assert float(loss) == pytest.approx(-log_softmax(logits, 1)[[0, 0, 0, 1], [3, 3, 1, 0]].sum(), rel=1e-5)
