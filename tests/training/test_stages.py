"""NETE learns to rate, and then to write."""

import jax
import numpy as np
import pytest

import exrec_jax
from exrec_jax.nn import sharding
from exrec_jax.runs.folder import RunFolder
from exrec_jax.training.progress import Checkpointer
from exrec_jax.training.trained import open_trained
from tests import run_files, tiny

pytestmark = pytest.mark.xdist_group("nete")


def best_weights(run):
    folder = RunFolder(run)
    return jax.device_get(open_trained(folder, folder.config(), sharding.make_mesh()).weights)


def test_each_stage_has_its_own_steps_and_is_validated_where_it_stops(tiny_runs):
    log = run_files.log(tiny_runs("nete"))
    assert [line["stage"] for line in log if line["split"] == "train"] == ["rating"] * 8 + ["text"] * 8
    assert [line["step"] for line in log if line["split"] == "validation"] == [6, 8, 14, 16]


def test_stopping_between_stages_changes_nothing_and_the_second_keeps_the_firsts_best(
    tiny_runs, tiny_corpus, run, monkeypatch
):
    checkpoint = Checkpointer.checkpoint

    def stop_in_second_stage(keeper, state, progress):
        if progress.stage == 1:
            raise KeyboardInterrupt
        checkpoint(keeper, state, progress)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpointer, "checkpoint", stop_in_second_stage)
        exrec_jax.train_model(tiny.settings("nete"), data=tiny_corpus, workdir=run)
    first = best_weights(run)
    exrec_jax.train_model(tiny.settings("nete"), data=tiny_corpus, workdir=run)
    assert run_files.manifest(run)["resumed_from_step"] == 8
    assert run_files.log(run) == run_files.log(tiny_runs("nete"))
    assert run_files.predictions(run) == run_files.predictions(tiny_runs("nete"))
    second = best_weights(run)
    np.testing.assert_equal(second.params["rating_head"], first.params["rating_head"])
    np.testing.assert_equal(second.tables["rating_user"], first.tables["rating_user"])
    assert not np.array_equal(second.tables["text_user"], first.tables["text_user"])
