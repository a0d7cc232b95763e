import jax
import numpy as np
import pytest
from scipy.special import softmax

from exrec_jax.nn.attention import CrossAttention, Memory
from exrec_jax.nn.packing import Layout


@pytest.mark.parametrize("seed", [None, 7], ids=["no dropout", "dropout"])
def test_cross_attention_equals_the_textbook_s_that_projects_the_memory(seed):
    random, attention = np.random.default_rng(0), CrossAttention(6, 2, 0.5, "float32")
    x, vectors = (random.normal(size=(3, length, 6)).astype(np.float32) for length in (4, 9))
    real, memory = np.arange(4) < np.c_[[4, 1, 2]], Memory(vectors, np.arange(9) < np.c_[[1, 9, 5]])
    seed = seed and jax.numpy.uint32(seed)
    layout = Layout.of(real, capacity=8, seed=seed)
    shapes = jax.eval_shape(lambda: attention.init(jax.random.key(0), layout.pack(x), layout, memory))
    variables = jax.tree.map(lambda leaf: random.normal(0, 0.5, leaf.shape).astype(np.float32), shapes)

    def dense(name, x):
        return x @ variables["params"][name]["kernel"] + variables["params"][name].get("bias", 0)

    def heads(x):
        return x.reshape(3, -1, 2, 3).swapaxes(1, 2)

    scores = heads(dense("query", x)) @ heads(dense("key", vectors)).swapaxes(2, 3) / 3**0.5
    weights = softmax(np.where(memory.mask[:, None, None], scores, -np.inf), -1)
    weights = attention.apply(variables, method=lambda self: self.dropout(weights, seed))
    expected = dense("out", (weights @ heads(dense("value", vectors))).swapaxes(1, 2).reshape(x.shape))
    found = layout.unpack(attention.apply(variables, layout.pack(x), layout, memory))
    np.testing.assert_allclose(found[real], expected[real], atol=1e-5)
