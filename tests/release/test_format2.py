"""The corpus and runs of format 2, as the release that wrote them left them, open whole and answer.

Ratings, lists and a network's words are as they were. A grounded run may choose another of its sentences.
"""

import dataclasses
import json
import pathlib
import shlex
import shutil

import pyarrow.parquet as pq
import pytest

import exrec_jax
from exrec_jax.__main__ import main
from exrec_jax.nn.pretrained import hub
from tests import run_files

pytestmark = pytest.mark.xdist_group("release")
STORED = pathlib.Path(__file__).parent / "stored_format2"
RUNS = json.loads((STORED / "answers.json").read_text())["runs"]
COUNTED = {"evidence", "aspect", "backers", "disputers"}
CHOSEN = COUNTED | {"text", "display", "quote", "declined", "caveat", "notes"}


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    return pathlib.Path()


def assert_as_recorded(name, answer, old):
    new = dataclasses.asdict(answer)
    for field in old.keys() - (COUNTED if name == "diffusion" else CHOSEN):
        value = old[field]
        assert new[field] == (pytest.approx(value, abs=2e-3) if isinstance(value, float) else value), field


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_explains_and_recommends_as_it_did_and_is_left_as_it_was(name):
    before, old, explainer = run_files.contents(STORED / name), RUNS[name], exrec_jax.load(STORED / name)
    assert (explainer.users, explainer.items) == (old["users"], old["items"])
    for case in old["answers"]:
        assert_as_recorded(name, explainer.explain(**case["request"]), case["answer"])
    assert_as_recorded(name, explainer.explain("u0", "unheard-of"), old["unknown_item"])
    for user, items in old["lists"].items():
        for answer, recorded in zip(explainer.recommend(user, 3), items, strict=True):
            # A network's sentences in lists were not screened for near ties.
            fields = ("item", "score", "because", "popular", "title") if name == "diffusion" else recorded
            assert_as_recorded(name, answer, {field: recorded[field] for field in fields})
    assert run_files.contents(STORED / name) == before


@pytest.mark.parametrize("name", ["lexical", "english", "multilingual", "updated"])
def test_a_stored_index_quotes_its_own_sentences_and_loads_no_model(name, monkeypatch):
    monkeypatch.setattr(hub, "model_folder", None)
    explainer = exrec_jax.load(STORED / name)
    stored = pq.read_table(STORED / name / "assets/claims/quotes.parquet").to_pylist()
    answered = 0
    for case in RUNS[name]["answers"]:
        request, answer = case["request"], explainer.explain(**case["request"])
        others = {row["text"] for row in stored if row["item"] == request["item"] and row["user"] != request["user"]}
        assert {answer.display, answer.caveat, *answer.evidence} - {"", None} <= others
        answered += bool(answer.display)
    assert answered >= 0.8 * sum(bool(case["answer"]["display"]) for case in RUNS[name]["answers"]) > 0
    assert "exrec update" in explainer.highlights("pack1").notes[0] and explainer.mentions("pack1")


@pytest.mark.parametrize("name", ["english", "diffusion"])
def test_the_same_command_finds_the_run_finished(name, here, capsys):
    before = run_files.contents(here / name)
    assert main(shlex.split(RUNS[name]["command"])) == 0
    assert "finished already" in capsys.readouterr().err
    assert run_files.contents(here / name) == before


def test_a_network_trained_on_a_file_of_reviews_resumes(here):
    old = RUNS["diffusion"]["resumed"]
    assert main([*shlex.split(RUNS["diffusion"]["command"]), f"train.max_steps={old['max_steps']}"]) == 0
    manifest, scores = run_files.manifest(here / "diffusion"), run_files.scores(here / "diffusion")["scores"]
    assert (manifest["resumed_from_step"], manifest["best_step"]) == (old["resumed_from_step"], old["best_step"])
    for name in ("text_ppl", "rmse"):
        assert scores[name] == pytest.approx(old["scores"][name], rel=0.02)
    assert exrec_jax.load("diffusion").recommend("u3", 1)


def test_a_forgotten_user_and_a_removed_item_stay_out_of_a_later_update(here):
    assert main(["update", "updated", "--out", "later", "--add", "reviews.csv"]) == 0
    explainer = exrec_jax.load("later")
    assert set(explainer.users) == set(RUNS["updated"]["users"]) and "u5" not in explainer.users
    assert set(explainer.items) == set(RUNS["updated"]["items"]) and "pack11" not in explainer.items
    assert explainer.explain("u0", "pack1").title == "Daypack 1"
    assert not explainer.highlights("pack1").notes and all(each.review for each in explainer.mentions("pack1"))


def test_a_stored_run_is_scored_again_with_the_same_ratings(here):
    old = run_files.scores(here / "lexical")["scores"]
    assert main(["evaluate", "lexical"]) == 0
    new = json.loads((here / "lexical/eval/test-2/scores.json").read_text())["scores"]
    assert new["rmse"] == pytest.approx(old["rmse"])
