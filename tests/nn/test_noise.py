import typing

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.nn.noise import Schedule, add_noise, gammas


@given(st.sampled_from(typing.get_args(Schedule)), st.integers(1, 1000))
def test_every_schedule_falls_from_one_to_almost_nothing(schedule, steps):
    signal = gammas(schedule, steps)
    assert len(signal) == steps + 1
    assert signal[0] == 1
    assert 0 < signal[-1] < 0.001
    assert (np.diff(signal) < 0).all()


def test_schedules_have_their_published_shapes():
    assert np.ptp(np.diff(-np.log(gammas("linear", 100).astype(float)), 2)) < 1e-5
    assert gammas("cosine", 6)[[2, 3, 4]] == pytest.approx([0.75, 0.5, 0.25], abs=1e-3)
    assert gammas("sqrt", 100)[[1, 25, 81]] == pytest.approx([0.9, 0.5, 0.1], abs=1e-3)


def test_noised_vectors_have_the_mean_and_variance_of_each_rows_time():
    x0, gamma = np.full((3, 200, 200), 2, np.float32), np.array([1, 0.64, 0], np.float32)
    x_t = np.asarray(jax.jit(add_noise)(x0, gamma, jax.random.key(0)))
    assert x_t.mean((1, 2)) == pytest.approx([2, 1.6, 0], abs=0.02)
    assert x_t.std((1, 2)) == pytest.approx([0, 0.6, 1], abs=0.02)
