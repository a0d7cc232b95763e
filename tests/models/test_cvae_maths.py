import flax.linen as nn
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from exrec_jax.models.cvae.blocks import (
    Gaussian,
    SpectralDense,
    TransformationBlock,
    side_by_side,
    spectrally_normalised,
)
from exrec_jax.models.cvae.model import categorical_kl, contrastive, gaussian_kl, statistic_kl, total_correlation
from exrec_jax.nn import backend

seeds = st.integers(0, 2**32 - 1)
LAYER = SpectralDense((7, 5))


def normal(seed, *shape, deviation=1.0):
    return np.random.default_rng(seed).normal(0, deviation, shape).astype(np.float32)


@jax.jit
def matrix_after(calls, variables):
    def normalised(layer):
        return spectrally_normalised([layer], (8, 8))[0, :7, :5]

    def train(_, state):
        return LAYER.apply(variables | state, method=normalised, mutable="state")[1]

    return LAYER.apply(variables | jax.lax.fori_loop(0, calls, train, {"state": variables["state"]}), method=normalised)


@given(seeds, st.floats(0.01, 100))
def test_spectral_norm_divides_by_the_largest_singular_value(seed, scale):
    kernel = normal(seed, 7, 5, deviation=scale)
    params = {"kernel": kernel, "bias": np.zeros(5, np.float32)}
    variables = {"params": params, "state": {"singular_vector": np.full(5, 5**-0.5, np.float32)}}
    np.testing.assert_allclose(matrix_after(500, variables), kernel / np.linalg.norm(kernel, 2), atol=1e-3)
    assert np.linalg.norm(matrix_after(500, variables), 2) == pytest.approx(1, abs=1e-3)
    # Inference makes no iteration of its own.
    stale = np.linalg.norm(kernel @ variables["state"]["singular_vector"])
    np.testing.assert_allclose(matrix_after(0, variables), kernel / stale, atol=1e-3)


class Twins(nn.Module):
    @nn.compact
    def __call__(self, x):
        return side_by_side(*([TransformationBlock(7, 5, name=name)] for name in "ab"))[0](x)


def block_by_the_equations(params, state, x):
    def gelu(x):
        return x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2

    def dense(number, x):
        layer, right = params[f"SpectralDense_{number}"], state[f"SpectralDense_{number}"]["singular_vector"]
        return gelu(x) @ layer["kernel"] / np.linalg.norm(layer["kernel"] @ right) + layer["bias"]

    normed = stats.zscore(x + dense(3, dense(2, dense(1, dense(0, x)))), 1)
    return dense(4, normed * params["LayerNorm_0"]["scale"] + params["LayerNorm_0"]["bias"])


@pytest.mark.parametrize("choices", [backend.CPU, backend.GPU], ids=["exact", "padded"])
def test_blocks_side_by_side_each_follow_the_papers_equations(choices):
    x, random = normal(0, 2, 3, 7), np.random.default_rng(1)
    shapes = jax.eval_shape(Twins().init, jax.random.key(0), x)
    weights = jax.tree.map(lambda leaf: random.normal(size=leaf.shape).astype(np.float32), shapes)
    with backend.assuming(choices):
        found = jax.jit(Twins().apply)(weights, x)
    expected = [block_by_the_equations(weights["params"][n], weights["state"][n], x[at]) for at, n in enumerate("ab")]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def matrix_kl(q_mean, q_log_std, p_mean, p_log_std):
    """The textbook form for any two multivariate Gaussians."""
    q, p = (np.diag(np.exp(2 * log_std.astype(float))) for log_std in (q_log_std, p_log_std))
    gap, inverse = p_mean - q_mean, np.linalg.inv(p)
    return (np.trace(inverse @ q) + gap @ inverse @ gap - len(gap) + np.log(np.linalg.det(p) / np.linalg.det(q))) / 2


@given(seeds)
def test_the_gaussian_kls_equal_their_closed_form(seed):
    rows, statistic = normal(seed, 3, 4, 5), normal(seed + 1, 5)
    q, p = Gaussian(rows[:, 0], rows[:, 1]), Gaussian(rows[:, 2], rows[:, 3])
    np.testing.assert_allclose(jax.jit(gaussian_kl)(q, p), [matrix_kl(*row) for row in rows], rtol=1e-4)
    expected = [matrix_kl(statistic, *row[1:]) for row in rows]
    np.testing.assert_allclose(jax.jit(statistic_kl)(statistic, q, p), expected, rtol=1e-4)


@given(seeds)
def test_the_kl_between_word_distributions_equals_scipys(seed):
    q, p = normal(seed, 2, 3, 9, deviation=3)
    expected = stats.entropy(special.softmax(q, 1), special.softmax(p, 1), axis=1)
    np.testing.assert_allclose(jax.jit(categorical_kl)(q, p), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("correlation", [0.0, 0.8])
def test_total_correlation_is_that_of_a_known_gaussian_and_ignores_filler_rows(correlation):
    random, real, deviation = np.random.default_rng(0), np.arange(1200) < 1000, 0.4
    spread = np.array([[1 - deviation**2, correlation], [correlation, 1 - deviation**2]])
    means = np.where(real[:, None], random.multivariate_normal([0, 0], spread, 1200), 1)
    z = means + random.normal(0, deviation, means.shape)
    estimate = jax.jit(total_correlation)(z, Gaussian(means, np.full_like(means, np.log(deviation))), real)
    assert np.asarray(estimate)[real].mean() == pytest.approx(-np.log(1 - correlation**2) / 2, abs=0.06)


@given(seeds)
def test_the_contrastive_loss_is_cross_entropy_over_the_real_rows_cosines(seed):
    a, b = normal(seed, 2, 4, 6)
    cosines = (a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1)))[:3, :3]
    loss = np.asarray(jax.jit(contrastive)(a, b, np.arange(4) < 3))
    np.testing.assert_allclose(loss[:3], -np.diag(special.log_softmax(cosines / 0.1, 1)), atol=1e-4)
