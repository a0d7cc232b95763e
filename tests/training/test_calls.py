"""Many steps in one call."""

import os
import signal

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from exrec_jax.__main__ import main
from exrec_jax.training import loop, losses
from exrec_jax.training.blocks import scan_part
from exrec_jax.training.trainer import Trainer
from tests import run_files
from tests.models.parts import Parts

pytestmark = pytest.mark.xdist_group("nrt")


def test_one_trace_scans_any_part_of_a_block():
    traces = []

    def add(total, x):
        traces.append(x)
        return total + x, total

    scan = jax.jit(lambda start, stop: scan_part(add, jnp.float32(1), jnp.arange(5.0), start, stop))
    np.testing.assert_equal(jax.device_get(scan(1, 4)), (7, [0, 1, 2, 4, 0]))
    np.testing.assert_equal(jax.device_get(scan(4, 5)), (5, [0, 0, 0, 0, 1]))
    assert len(traces) == 1


@pytest.fixture
def calls(monkeypatch):
    """Lists the number of steps in each call. The call whose number is `calls.terminated` meets SIGTERM."""

    class Calls(list):
        terminated = None

    made, steppers = Calls(), Trainer.steppers

    def watched(trainer):
        (stepper,) = steppers(trainer)
        program = stepper.steps

        def steps(state, block, start, stop):
            made.append(stop - start)
            if len(made) == made.terminated:
                os.kill(os.getpid(), signal.SIGTERM)
            return program(state, block, start, stop)

        stepper.steps = steps
        return [stepper]

    monkeypatch.setattr(Trainer, "steppers", watched)
    return made


def test_long_calls_end_at_logs_checkpoints_and_epochs_and_change_no_result(
    command, run, undisturbed, calls, monkeypatch
):
    monkeypatch.setattr(loop, "_SECONDS_IN_A_CALL", 1e6)
    assert main([*command, "--set", "train.log_every_steps=9", "train.checkpoint_every_steps=16"]) == 0
    assert calls == [1, 5, 3, 3, 4, 2]
    assert run_files.predictions(run) == run_files.predictions(undisturbed)
    ours, expected = (run_files.log(each) for each in (run, undisturbed))
    assert [line["step"] for line in ours if line["split"] == "train"] == [6, 9, 12, 16, 18]
    assert [x for x in ours if x["split"] == "validation"] == [x for x in expected if x["split"] == "validation"]
    assert ours[0]["gradient_norm"] == pytest.approx(np.mean([line["gradient_norm"] for line in expected[:6]]))


def test_slow_steps_are_taken_one_at_a_time_so_that_sigterm_is_met_after_the_next(command, run, calls, monkeypatch):
    monkeypatch.setattr(loop, "_SECONDS_IN_A_CALL", 1e-9)
    calls.terminated = 3
    with pytest.raises(SystemExit, match="143"):
        main([*command, "--set", "train.log_every_steps=50"])
    assert calls == [1, 1, 1]
    assert run_files.checkpoints(run) == [3]


def test_the_held_out_loss_does_not_depend_on_how_batches_form_blocks(settings, monkeypatch):
    model = Parts(settings, {"eval.batch_size": 4})
    whole = model.meter(model.random_weights(), *model.validation)
    monkeypatch.setattr(losses, "_BATCHES_IN_A_BLOCK", 3)
    assert len(list(model.meter.on_host(*model.validation))) > 1
    assert model.meter(model.random_weights(), *model.validation) == pytest.approx(whole, rel=1e-6)
