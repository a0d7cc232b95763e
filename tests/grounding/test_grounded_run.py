"""One short run of small_grounded on the built-in sample, which must learn what was planted there."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest

import exrec_jax
from exrec_jax.corpus.format import Corpus, write_corpus
from exrec_jax.corpus.sample import make_sample
from exrec_jax.jobs.evaluation import evaluate_run
from exrec_jax.metrics.sentiment import polarity

pytestmark = pytest.mark.xdist_group("grounded")
SMALL = {"model.layers": 1, "model.width": 32, "model.feed_forward": 64, "grounding.plans": 2, "decode.beam_size": 3}
SHORT = {"train.max_epochs": 4, "train.learning_rate": 0.01, "train.warmup_steps": 10, "train.tensorboard": False}
SAMPLE, PLANTED = make_sample()
TRAIN = SAMPLE.splits["train"].to_pylist()


def train(folder, change):
    rows = [row | change for row in SAMPLE.splits["test"].to_pylist()[::5]]
    test = pa.Table.from_pylist(rows, SAMPLE.splits["test"].schema)
    write_corpus(Corpus({**SAMPLE.splits, "test": test}, SAMPLE.info), folder / "corpus")
    exrec_jax.train_model("small_grounded", data=folder / "corpus", workdir=folder / "run", settings=SMALL | SHORT)
    return folder / "run"


def predictions(folder):
    return [json.loads(line) for line in (folder / "predictions.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("grounded"), {})


@pytest.fixture(scope="module")
def explainer(run, tmp_path_factory):
    moved = tmp_path_factory.mktemp("moved") / "run"
    return exrec_jax.load(shutil.copytree(run, moved, ignore=shutil.ignore_patterns("corpus", "checkpoints")))


def test_explanations_are_personal_supported_and_coherent(run):
    result = json.loads((run / "eval/test/scores.json").read_text())
    assert result["sees"] == []
    assert min(result["scores"]["support"], result["scores"]["coherence"]) > 0.95
    assert result["scores"]["repetition"] == 0
    rows = predictions(run / "eval/test")
    assert np.mean([not set(PLANTED.tastes[row["user"]]).isdisjoint(row["explanation"].split()) for row in rows]) > 0.6


def test_evidence_is_about_the_item_and_quotes_are_marked(run):
    everything = {row["text"] for row in TRAIN}
    rows = predictions(run / "eval/test")
    for row in rows:
        said = {known["text"] for known in TRAIN if known["item"] == row["item"]}
        assert set(row["evidence"]) <= said
        assert row["quote"] == (row["explanation"] in said) == (row["explanation"] in everything)
    assert np.mean([bool(row["evidence"]) for row in rows]) > 0.95


def test_quoting_can_be_switched_off(run):
    folder, result = evaluate_run(run, "test", {"grounding.quote": False})
    assert result["scores"]["copied"] == 0
    assert not any(row["quote"] for row in predictions(folder))


def test_a_loaded_run_can_stop_quoting_but_keeps_its_model(run):
    quoted = next(row for row in predictions(run / "eval/test") if row["quote"])
    assert not exrec_jax.load(run, {"grounding.quote": False}).explain(quoted["user"], quoted["item"]).quote
    with pytest.raises(exrec_jax.InputError, match="Training has fixed"):
        exrec_jax.load(run, {"model.width": 64})


def test_a_finished_run_without_checkpoints_is_not_trained_over(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints"))
    changed = SMALL | SHORT | {"grounding.quote": False}
    with pytest.raises(exrec_jax.InputError, match="checkpoints are gone"):
        exrec_jax.train_model("small_grounded", data=copy / "corpus", workdir=copy, settings=changed)
    assert (copy / "metrics.jsonl").read_bytes() == (run / "metrics.jsonl").read_bytes()


def test_junk_test_rows_change_no_prediction(run, tmp_path):
    junk = train(tmp_path, {"text": "zzz qqq", "feature": "the", "opinion": "qqq", "rating": 97.0})
    first, second = (
        [(row["explanation"], row["predicted_rating"], row["evidence"]) for row in predictions(folder / "eval/test")]
        for folder in (run, junk)
    )
    assert first == second


def test_a_moved_run_answers_as_it_was_scored(run, explainer):
    row = predictions(run / "eval/test")[3]
    answer = explainer.explain(row["user"], row["item"])
    assert (answer.text, answer.rating) == (row["explanation"], pytest.approx(row["predicted_rating"]))


def test_keywords_and_ratings_steer(explainer):
    assert "wifi" in explainer.explain("u1", "i2", keywords=["WiFi"]).text.split()
    low, high = (explainer.explain("u1", "i2", rating=rating) for rating in (1, 5))
    assert polarity(low.text) < 0 < polarity(high.text)
    assert (low.rating, high.rating) == (1, 5)


def test_new_users_and_items_are_flagged(explainer):
    new_user, new_item = explainer.explain("nobody", "i2"), explainer.explain("u1", "nothing")
    assert new_user.cold_start and new_user.evidence
    assert new_item.cold_start and new_item.text and not new_item.evidence and not new_item.quote


def test_recommends_the_best_unseen_items(explainer):
    seen = {row["item"] for row in TRAIN if row["user"] == "u1"}
    found = explainer.recommend("u1", k=3)
    every = explainer.recommend("u1", k=1000)
    assert {answer.item for answer in every} == set(explainer.items) - seen
    assert [answer.rating for answer in found] == sorted((answer.rating for answer in every), reverse=True)[:3]
