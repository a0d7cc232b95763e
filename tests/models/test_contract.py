"""What every model with a network must do. A new model is tested here by being registered.

That one device agrees with four is in tests/training/test_devices.py.
"""

import shutil
import types

import jax
import jax.numpy as jnp
import numpy as np
import pyarrow as pa
import pytest

import exrec_jax
from exrec_jax.__main__ import main
from exrec_jax.batching.batches import NO_ROW, budget_for
from exrec_jax.config.loading import load_config
from exrec_jax.corpus.format import Corpus, write_corpus
from exrec_jax.models.registry import networks
from exrec_jax.training.progress import Checkpointer
from tests import run_files, tiny
from tests.models.parts import Parts


@pytest.fixture(scope="module", params=[pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in networks()])
def settings(request, tiny_gpt2):
    return tiny.settings(request.param, tiny_gpt2)


@pytest.fixture(scope="module")
def model(settings):
    parts = Parts(settings)
    network, steppers, batch = parts.network, parts.steppers(), next(parts.feed.batches(0, 0, 1))
    weights, losses = steppers[0].first_weights(), []
    first = jax.tree.map(np.array, weights)
    for stepper in steppers:
        state = stepper.begin(weights, 0)
        for _ in range(200):
            state, (terms, _) = stepper.step(state, *batch)
            losses.append({name: float(term.total) / float(term.count) for name, term in terms.items()})
        weights = state.weights

    @jax.jit
    def scores(weights, condition, target):
        """Each row's loss by cached steps, and the batch's by teacher forcing."""
        call, condition = network.bind(weights, condition)
        memory, carry = call("start", condition)

        def advance(state, word):
            logits, carry = call("step", memory, *state)
            loss = -jnp.take_along_axis(jax.nn.log_softmax(logits), word[:, None], 1)[:, 0]
            return (carry, jnp.maximum(word, 0)), jnp.where(word >= 0, loss, 0)

        cached = jax.lax.scan(advance, (carry, jnp.full(len(target.words), network.dimensions.bos)), target.words.T)[1]
        terms = call("loss", condition, target, jax.random.key(0), False)
        return cached.sum(0), terms.get("inference_text", terms["text"]).total

    def score_rows(rows, packed=False):
        rows = np.array(rows)
        budget = budget_for(rows[None], 2, parts.conditions, parts.targets) if packed else None
        return scores(weights, *parts.batch(rows, budget))

    return types.SimpleNamespace(first=first, trained=weights, losses=losses, score_rows=score_rows)


def test_overfits_one_batch(model):
    assert model.losses[-1]["text"] < 0.25 * model.losses[0]["text"]
    if "rating" in model.losses[0]:
        assert model.losses[-1]["rating"] < 0.25 * model.losses[0]["rating"]


def test_every_parameter_gets_a_gradient(model):
    # Without weight decay, only a gradient moves a parameter.
    before = jax.tree.leaves_with_path(model.first)
    pairs = zip(before, jax.tree.leaves(model.trained), strict=True)
    assert [jax.tree_util.keystr(path) for (path, old), new in pairs if np.array_equal(old, new)] == []


def test_cached_logits_equal_teacher_forced_ones(model):
    cached, forced = model.score_rows(range(8))
    assert float(cached.sum()) == pytest.approx(float(forced), rel=1e-4)


def test_padding_and_batch_neighbours_change_nothing(model):
    cached = model.score_rows(range(8))[0]
    rows = [3, NO_ROW, 15, NO_ROW, NO_ROW, 5, 11, NO_ROW]
    moved, forced = model.score_rows(rows, packed=True)
    np.testing.assert_allclose(moved[np.array([0, 5])], cached[np.array([3, 5])], rtol=1e-4)
    assert float(forced) == pytest.approx(float(moved.sum()), rel=1e-4)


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
