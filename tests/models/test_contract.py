"""What every model with a network must do. A new model is tested here by being registered.

That one device agrees with four is in tests/training/test_devices.py.
"""

import shutil

import pyarrow as pa
import pytest

import exrec_jax
from exrec_jax.__main__ import main
from exrec_jax.config.loading import load_config
from exrec_jax.data.corpus.format import Corpus, write_corpus
from exrec_jax.jobs.contract import one_batch
from exrec_jax.models.registry import registered
from exrec_jax.training.progress import Checkpointer
from tests import run_files, tiny
from tests.models.parts import Parts


@pytest.fixture(scope="module", params=[pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in registered()])
def settings(request, tiny_gpt2):
    return tiny.settings(request.param, tiny_gpt2)


@pytest.fixture(scope="module")
def model(settings):
    return one_batch.Overfitted(Parts(settings))


@pytest.mark.parametrize("claim", one_batch.CHECKS)
def test_a_model_that_has_learned_one_batch(model, claim):
    assert one_batch.CHECKS[claim](model) is None


@pytest.fixture(scope="module")
def run(settings, tiny_runs):
    return tiny_runs(settings["model"]["name"])


def junk_corpus(sees, folder):
    junk = [
        {"text": "zzz qqq the the", "feature": "zzz", "opinion": "qqq", "rating": 97.0},
        {"text": "", "feature": "", "opinion": "", "rating": float("nan")},
    ]
    clean = tiny.corpus()
    rows = [
        row | {column: value for column, value in junk[number % 2].items() if column not in sees}
        for number, row in enumerate(clean.splits["test"].to_pylist())
    ]
    test = pa.Table.from_pylist(rows, clean.splits["test"].schema)
    write_corpus(Corpus({**clean.splits, "test": test}, clean.info), folder)
    return folder


def test_resuming_on_junk_test_rows_equals_not_stopping(settings, run, tmp_path, monkeypatch, capsys):
    """One more run serves two checks, since a failure of either would change a prediction."""
    config, again = tiny.write_config(tmp_path / "tiny.py", settings), tmp_path / "run"
    corpus = junk_corpus(run_files.scores(run)["sees"], tmp_path / "junk")
    command = ["train", "--config", str(config), "--data", str(corpus), "--workdir", str(again)]
    checkpoint, stop_at = Checkpointer.checkpoint, 8 * len(load_config(settings).model.stages()) - 4

    def checkpoint_then_stop(keeper, state, progress):
        checkpoint(keeper, state, progress)
        if progress.step == stop_at:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpointer, "checkpoint", checkpoint_then_stop)
        assert main(command) == 130
    assert main(command) == 0
    assert run_files.manifest(again)["resumed_from_step"] == stop_at
    assert run_files.outputs(again) == run_files.outputs(run)
    assert run_files.log(again) == run_files.log(run)
    assert "nan" not in capsys.readouterr().out.split()
    assert not any(b"NaN" in data for data in run_files.contents(again / "eval").values())


def test_a_moved_run_explains_without_its_corpus(run, tmp_path):
    moved = shutil.copytree(run, tmp_path / "a new place", ignore=shutil.ignore_patterns("corpus", "checkpoints"))
    row = run_files.predictions(run)[0]
    keywords = [row["feature"]] if run_files.scores(run)["sees"] else None
    answer = exrec_jax.load(moved).explain(row["user"], row["item"], keywords=keywords)
    assert answer.text == row["explanation"]
    assert answer.rating == pytest.approx(row["predicted_rating"], abs=1e-4)
