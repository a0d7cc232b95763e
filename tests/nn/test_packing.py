import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.nn.packing import Dropout, Layout

X, GRAD = np.random.default_rng(0).normal(size=(2, 4, 6, 3)).astype(np.float32)
masks = st.lists(st.sets(st.integers(0, 5), max_size=4), min_size=4, max_size=4).map(
    lambda rows: np.array([[place in row for place in range(6)] for row in rows])
)


@jax.jit(static_argnums=1)
def moved(mask, groups):
    layout = Layout.of(mask, groups, capacity=16 // groups)
    restored, pull_back = jax.vjp(lambda x: layout.unpack(layout.pack(x)), X)
    dropped = Dropout(0.5).apply({}, layout.pack(X), jax.numpy.uint32(7), layout.places())
    return layout.pack(X), restored, pull_back(GRAD)[0], layout.unpack(dropped)


@pytest.mark.parametrize("groups", [1, 2])
@given(mask=masks)
def test_packing_keeps_each_groups_real_tokens_in_order_and_unpacking_undoes_it(groups, mask):
    packed, restored, gradient, _ = jax.device_get(moved(mask, groups))
    for part, x, real in zip(*(np.split(array, groups) for array in (packed, X, mask)), strict=True):
        np.testing.assert_array_equal(part[: real.sum()], x[real])
        assert not part[real.sum() :].any()
    np.testing.assert_array_equal(restored, X * mask[..., None])
    np.testing.assert_array_equal(gradient, GRAD * mask[..., None])


@given(masks)
def test_dropout_does_not_depend_on_packing(mask):
    np.testing.assert_array_equal(moved(mask, 1)[3], moved(mask, 2)[3])


def test_dropout_drops_its_share_independently_and_keeps_the_mean():
    drop = jax.jit(lambda seed: Dropout(0.2).apply({}, np.ones((400, 500), np.float32), seed))
    first, second = (np.asarray(drop(np.uint32(seed))) for seed in (1, 2))
    assert (first == 0).mean() == pytest.approx(0.2, abs=0.005)
    assert first.mean() == pytest.approx(1, abs=0.005)
    for other in (second, np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert ((first == 0) & (other == 0)).mean() == pytest.approx(0.04, abs=0.003)
