import shutil

import pytest

from exrec_jax.__main__ import main
from tests import run_files

pytestmark = pytest.mark.xdist_group("diffusion")


@pytest.fixture
def run(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "run")


def test_evaluating_again_keeps_earlier_results(run, capsys):
    first = run_files.contents(run / "eval/test")
    assert main(["evaluate", str(run)]) == 0
    chain = ["decode.sampler=diffusion", "decode.diffusion_steps=4", "decode.diffusion_temperature=1"]
    assert main(["evaluate", str(run), "--set", *chain]) == 0
    assert "test-3" in capsys.readouterr().err
    assert run_files.contents(run / "eval/test") == run_files.contents(run / "eval/test-2") == first
    assert run_files.scores(run, "test-3")["settings"]["decode.sampler"] == "diffusion"
    assert run_files.scores(run, "test-3")["scores"]["usr"] != run_files.scores(run)["scores"]["usr"]


def test_a_setting_that_training_fixed_is_refused(run, capsys):
    assert main(["evaluate", str(run), "--set", "model.width=32"]) == 2
    assert "Training has fixed model.width" in capsys.readouterr().err


def test_a_run_without_its_corpus_asks_for_it(run, tiny_corpus, capsys):
    shutil.rmtree(run / "corpus")
    assert main(["evaluate", str(run), "--split", "validation"]) == 2
    assert "--data" in capsys.readouterr().err
    assert main(["evaluate", str(run), "--data", str(tiny_corpus)]) == 0
    assert run_files.scores(run, "test-2") == run_files.scores(run)


def test_recommendations_are_scored_beside_their_floors_without_tuning_again(run, capsys, monkeypatch):
    monkeypatch.delattr("exrec_jax.evaluation.ranking.tune")
    assert main(["evaluate", str(run)]) == 0
    result, printed = run_files.scores(run, "test-2"), capsys.readouterr().out
    systems = (result["scores"], result["floors"]["popularity"], result["floors"]["ease"])
    assert ["ndcg10", *(f"{each['ndcg10']:.3f}" for each in systems)] in map(str.split, printed.splitlines())
    assert main(["compare", str(run), "--format", "csv"]) == 0
    assert "Plain EASE" not in capsys.readouterr().out
    assert main(["compare", str(run), "--format", "csv", "--metrics", "ndcg10"]) == 0
    assert "Plain EASE" in capsys.readouterr().out
