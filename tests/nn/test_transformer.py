import jax
import numpy as np
import pytest
from scipy.special import softmax

from exrec_jax.models.peter import peter_mask
from exrec_jax.nn import backend
from exrec_jax.nn.packing import Layout
from exrec_jax.nn.transformer import Architecture, CrossAttention, Memory, Transformer, causal_mask


@pytest.mark.parametrize(("pattern", "pre_norm"), [(causal_mask, True), (peter_mask, False)], ids=["GPT-2", "PETER"])
def test_a_place_sees_only_earlier_real_places_except_that_peters_user_sees_the_item(pattern, pre_norm):
    stack, random = Transformer(Architecture(2, 8, 2, 8, pre_norm=pre_norm)), np.random.default_rng(0)
    x, real = random.normal(size=(6, 8)).astype(np.float32), np.arange(6) != 3
    arguments = (Layout.of(real[None]), pattern(6))
    shapes = jax.eval_shape(lambda: stack.init(jax.random.key(0), x, *arguments))
    weights = jax.tree.map(lambda leaf: random.normal(0, 0.5, leaf.shape).astype(np.float32), shapes)
    read = jax.jit(lambda weights, x: stack.apply(weights, x, *arguments)[0])
    changed = [x + np.outer(np.arange(6) == place, np.arange(8)).astype(np.float32) for place in range(6)]
    sees = np.array([(np.asarray(read(weights, y)) != np.asarray(read(weights, x))).any(1) for y in changed]).T
    expected = np.tri(6, dtype=bool) & real
    expected[0, 1] = pattern is peter_mask
    np.testing.assert_array_equal(sees[real], expected[real])


@pytest.mark.parametrize("seed", [None, 7], ids=["no dropout", "dropout"])
def test_cross_attention_equals_the_textbook_s_that_projects_the_memory(seed):
    random, attention = np.random.default_rng(0), CrossAttention(Architecture(1, 6, 2, 6, dropout=0.5))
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


@pytest.mark.parametrize("choices", [backend.CPU, backend.GPU], ids=["CPU", "GPU"])
def test_the_first_tokens_alone_get_the_states_that_they_have_among_all(choices):
    stack, random = Transformer(Architecture(2, 8, 2, 8, dropout=0.3, key_heads=1)), np.random.default_rng(0)
    layout = Layout.of(np.arange(4) < np.c_[[4, 1, 2]], capacity=8, seed=jax.numpy.uint32(7))
    x = random.normal(size=(8, 8)).astype(np.float32)
    shapes = jax.eval_shape(lambda: stack.init(jax.random.key(0), x, layout))
    weights = jax.tree.map(lambda leaf: random.normal(0, 0.5, leaf.shape).astype(np.float32), shapes)
    expected = jax.jit(lambda weights: layout.unpack(stack.apply(weights, x, layout)[0])[:, 0])(weights)
    with backend.assuming(choices):
        found = jax.jit(lambda weights: stack.apply(weights, x, layout, method="first_states"))(weights)
    np.testing.assert_allclose(found, expected, atol=1e-5)
