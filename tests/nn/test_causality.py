import jax
import numpy as np
import pytest

from exrec_jax.models.peter import peter_mask
from exrec_jax.nn.packing import Layout
from exrec_jax.nn.transformer import Architecture, Transformer, causal_mask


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
