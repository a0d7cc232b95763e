import csv
import io
import json
import pathlib

import pytest

from exrec_jax import compare
from exrec_jax.config.loading import load_config
from exrec_jax.evaluation import bertscore
from exrec_jax.evaluation.metrics.inputs import Predictions
from exrec_jax.evaluation.metrics.scorer import score_predictions
from exrec_jax.jobs.requirements import pretrained_models
from exrec_jax.system.errors import InputError
from tests.evaluation import tiny_roberta
from tests.reporting.made_runs import make_run

RECORDED = json.loads(pathlib.Path(__file__).with_name("bertscore.json").read_text())


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return tiny_roberta.write_checkpoint(tmp_path_factory.mktemp("roberta"), RECORDED["shapes"])


@pytest.fixture
def tiny(checkpoint, monkeypatch):
    monkeypatch.setenv(bertscore.VARIABLE, f"{checkpoint}:{tiny_roberta.LAYER}")
    return checkpoint


def scored(pairs):
    return score_predictions(Predictions(*zip(*pairs, strict=True)), None, protocol="peter", extras=["bertscore"])


@pytest.mark.parametrize("rows_at_once", [3, 100])
def test_each_row_scores_as_in_the_reference_package(tiny, monkeypatch, rows_at_once):
    monkeypatch.setattr(bertscore, "_ROWS_AT_ONCE", rows_at_once)
    card = scored(tiny_roberta.PAIRS)
    assert card.by_row["bertscore"] == pytest.approx(RECORDED["f1"], abs=1e-5)
    assert card.scores["bertscore"] == pytest.approx(sum(RECORDED["f1"]) / len(RECORDED["f1"]), abs=1e-5)
    assert f"{tiny}, layer 2" in card.signatures["bertscore"]


@pytest.mark.parametrize(
    ("reference", "model"),
    [
        ("the room was clean and the staff were friendly", "FacebookAI/roberta-large 17"),
        ("房间很干净，早餐也很好吃", "google-bert/bert-base-chinese 8"),
        ("das Zimmer war sauber und das Personal freundlich", "google-bert/bert-base-multilingual-cased 9"),
    ],
)
def test_the_language_of_the_references_chooses_the_model(monkeypatch, reference, model):
    def offline(kind, name, key, exact, layer):
        raise InputError(f"{name} {layer}")

    monkeypatch.delenv(bertscore.VARIABLE, raising=False)
    monkeypatch.setattr(bertscore.families, "load_once", offline)
    card = scored([(reference, "the room was very nice")])
    assert card.unavailable["bertscore"] == model and "bleu1" in card.scores


@pytest.mark.parametrize(("ending", "message"), [("", "a model and its layer"), (":4", "are 1 to 3")])
def test_a_slip_in_the_chosen_model_is_named(checkpoint, monkeypatch, ending, message):
    monkeypatch.setenv(bertscore.VARIABLE, f"{checkpoint}{ending}")
    assert message in scored([("a", "b")]).unavailable["bertscore"]


def test_a_bundle_gathers_the_model(tiny):
    assert str(tiny) in pretrained_models(load_config("small_nrt", {"eval.extras": ["bertscore"]}))


def test_tables_resample_it_and_never_rank_figures_of_two_layers(tiny, tmp_path, monkeypatch, capsys):
    runs = [str(make_run(tmp_path / f"skill{skill}", skill=skill, extras=["bertscore"])) for skill in (0, 1)]
    assert compare.main([*runs, "--against", "skill0", "--format", "csv"]) == 0
    rows = {row["run"]: row for row in csv.DictReader(io.StringIO(capsys.readouterr().out))}
    assert float(rows["skill1"]["bertscore"]) == 1 > float(rows["Constant sentence"]["bertscore"])
    for row in (row for row in rows.values() if row["bertscore_diff"] or row["run"] == "skill1"):
        gap = float(row["bertscore"]) - float(rows["skill0"]["bertscore"])
        assert float(row["bertscore_diff"]) == pytest.approx(gap, abs=1e-5)
    monkeypatch.setenv(bertscore.VARIABLE, f"{tiny}:1")
    runs.append(str(make_run(tmp_path / "other", extras=["bertscore"])))
    assert compare.main([*runs, "--metrics", "bertscore", "--format", "latex"]) == 0
    table = capsys.readouterr().out
    assert "layer 1" in table and "layer 2" in table and "does not compare" in table and "textbf" not in table
