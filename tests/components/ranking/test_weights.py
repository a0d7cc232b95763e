import numpy as np
import pytest
from scipy import sparse

from exrec_jax.components.ranking.ease import DenseWeights, FactoredWeights


def taken(items=200, users=400):
    """Items by users, who mostly keep to one of five kinds."""
    same = np.arange(items)[:, None] % 5 == np.arange(users) % 5
    return (np.random.default_rng(0).random((items, users)) < np.where(same, 0.15, 0.01)).astype(np.float32)


def test_each_column_is_the_ridge_regression_of_an_item_on_the_others():
    features = taken(items=12)
    matrix = DenseWeights.solve(features @ features.T, 7.0).matrix
    for item in range(12):
        others = np.delete(features, item, axis=0).astype(float)
        expected = np.linalg.solve(others @ others.T + 7 * np.eye(11), others @ features[item])
        np.testing.assert_allclose(matrix[:, item], np.insert(expected, item, 0), atol=1e-6)


def test_factored_weights_are_close_to_dense_ones():
    features, items = taken(), np.arange(200)
    exact = DenseWeights.solve(features @ features.T, 100.0).matrix
    close = FactoredWeights.solve(sparse.csr_array(features), 100.0).between(items, items)
    assert np.linalg.norm(close - exact) < 0.1 * np.linalg.norm(exact)


@pytest.mark.parametrize("factored", [False, True])
def test_spreading_a_history_sums_its_weights_between_items(factored):
    features, items = taken(), np.arange(200)
    weights = (
        FactoredWeights.solve(sparse.csr_array(features), 10.0)
        if factored
        else DenseWeights.solve(features @ features.T, 10.0)
    )
    histories = 0.5 * features.T[:7]
    expected = histories @ weights.between(items, items)
    np.testing.assert_allclose(weights.spread(sparse.csr_array(histories)), expected, atol=1e-5)
