import jax
import numpy as np

from tests import tiny
from tests.models.parts import Parts


def test_accumulating_four_parts_equals_one_big_batch():
    def first_steps(parts):
        # Under SGD a weight's change is its gradient; Adam would hide a wrong scale.
        changes = {"model.dropout": 0, "train.optimizer": "sgd", "train.learning_rate": 0.5, "train.clip_norm": None}
        model = Parts(tiny.settings("peter"), {**changes, "train.accumulation_steps": parts})
        (stepper,) = model.steppers()
        ((block, steps),) = model.feed.blocks(0, 0, model.feed.steps_per_epoch)
        assert block[1].weight.shape == (steps, parts, 16 // parts)
        state, outcomes = stepper.steps(stepper.begin(model.random_weights(), 0), block, 0, steps)
        return jax.device_get((state.weights, outcomes))

    (weights, outcomes), (expected_weights, expected_outcomes) = first_steps(4), first_steps(1)
    np.testing.assert_allclose(jax.tree.leaves(outcomes), jax.tree.leaves(expected_outcomes), rtol=1e-4)
    for ours, expected in zip(jax.tree.leaves(weights), jax.tree.leaves(expected_weights), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)
