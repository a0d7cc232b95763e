import jax
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.config.schema import TrainConfig
from exrec_jax.training.step import (
    learning_rate_schedule,
    make_optimizer,
    merge_repeats,
    update_rows,
    with_learning_rate,
)

ROWS, RATE = 6, np.float32(0.1)
TABLE = np.random.default_rng(0).normal(size=(ROWS, 3)).astype(np.float32)
GRADIENTS = np.random.default_rng(1).normal(size=(2, 8, 3)).astype(np.float32)
# The ID `ROWS` marks a row that only fills the batch.
batches = st.lists(st.integers(0, ROWS), min_size=8, max_size=8).map(np.array)


@jax.jit(static_argnums=(0, 1))
def two_steps(kind, decay, ids):
    """Returns the table after sparse steps, and after optax's dense ones."""
    ours = make_optimizer(kind, decay, learning_rate_schedule(TrainConfig(), 1))
    theirs = optax.adamw(RATE, weight_decay=decay) if kind == "adamw" else optax.sgd(RATE)
    sparse = dense = jax.numpy.asarray(TABLE)
    our_state, their_state = with_learning_rate(ours.init(sparse), RATE), theirs.init(dense)
    for batch, gradient in zip(ids, GRADIENTS, strict=True):
        sparse, our_state = update_rows(ours, sparse, our_state, *merge_repeats(batch, gradient, ROWS))
        updates, their_state = theirs.update(jax.nn.one_hot(batch, ROWS).T @ gradient, their_state, dense)
        dense += updates
    return sparse, dense


@given(batches, batches)
def test_sparse_sgd_equals_a_step_of_the_whole_table(first, second):
    np.testing.assert_allclose(*two_steps("sgd", 0.0, (first, second)), atol=1e-6)


@given(batches)
def test_sparse_adamw_equals_dense_on_the_batchs_rows_and_leaves_the_others(ids):
    sparse, dense = jax.device_get(two_steps("adamw", 0.1, (ids, ids[::-1])))
    touched = np.isin(np.arange(ROWS), ids)
    np.testing.assert_allclose(sparse[touched], dense[touched], atol=1e-5)
    np.testing.assert_array_equal(sparse[~touched], TABLE[~touched])


def test_the_rate_warms_up_and_decays_whatever_max_steps_is():
    shape = learning_rate_schedule(
        TrainConfig(warmup_steps=3, decay="linear", max_epochs=2, max_steps=4), steps_per_epoch=5
    )
    assert [float(shape(step)) for step in (0, 1, 3, 9)] == pytest.approx([0.25, 0.45, 0.7, 0.1])
