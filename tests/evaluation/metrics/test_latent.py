import numpy as np
import pytest

from exrec_jax.evaluation.metrics import latent


@pytest.mark.parametrize("correlation", [0, 0.3, 0.6, 0.8])
def test_mutual_information_of_gaussians_is_near_its_closed_form(correlation):
    values = np.random.default_rng(0).multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 40_000)
    expected = -0.5 * np.log(1 - correlation**2)
    assert latent.mutual_information(values, 40)[0, 1] == pytest.approx(expected, rel=0.06, abs=0.004)


def test_mutual_information_sees_a_dependence_without_correlation():
    x = np.random.default_rng(0).uniform(-1, 1, 4000)
    # Of x's four bins, |x| in four bins tells whether it is an inner or an outer one: one bit.
    assert latent.mutual_information(np.stack([x, abs(x)], 1), 4)[0, 1] == pytest.approx(np.log(2), abs=0.06)


def test_groups_score_one_if_copied_zero_if_independent_and_a_half_if_half_shared():
    first, second, other = np.random.default_rng(0).normal(size=(3, 3000, 4))
    half = np.concatenate([first[:, :2], other[:, :2]], 1)
    matrix = latent.group_dependence([first, np.exp(first[:, ::-1]), second, half])
    np.testing.assert_allclose(matrix[0], [1, 1, 0, 0.5], atol=0.01)
    np.testing.assert_allclose(matrix, matrix.T)
    np.testing.assert_allclose(matrix.diagonal(), 1)


def test_a_collapsed_group_depends_on_nothing():
    matrix = latent.group_dependence([np.random.default_rng(0).normal(size=(500, 2)), np.zeros((500, 2))])
    np.testing.assert_allclose(matrix, np.eye(2), atol=1e-6)


def test_uniformity_and_alignment_of_known_points():
    assert latent.uniformity(np.ones((5, 3))) == pytest.approx(0)
    assert latent.uniformity(np.diag([1.0, 2, 3])) == pytest.approx(-4)
    distances = latent.pair_distances(np.array([[2.0, 0]] * 3), np.array([[5.0, 0], [0, 1], [-1, 0]]))
    np.testing.assert_allclose(distances, [0, 2**0.5, 2])
