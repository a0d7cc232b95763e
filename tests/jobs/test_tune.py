import collections
import json
import math
import shlex

import pytest

from exrec_jax import compare, train
from exrec_jax.jobs import sweep, trial
from exrec_jax.jobs.tuning import plan_trials
from exrec_jax.tune import main
from tests import tiny


@pytest.fixture
def in_this_process(monkeypatch):
    """The real trainers, without the seconds that each new process takes to start."""

    def run_jobs(jobs, at_once, trainer=None):
        for job in jobs:
            assert (trial if trainer else train).main(job.arguments) == 0

    monkeypatch.setattr(sweep, "run_jobs", run_jobs)


def scores(folder):
    return json.loads((folder / "scores.json").read_text())


def written(out, pattern):
    return {path: path.stat().st_mtime_ns for path in out.glob(pattern)}


def test_a_search_chooses_on_validation_tests_the_winner_and_resumes(in_this_process, tiny_corpus, tmp_path, capsys):
    config, out = tiny.write_config(tmp_path / "tiny.py", tiny.settings("nrt")), tmp_path / "search"
    flags = ["--config", str(config), "--data", str(tiny_corpus), "--out", str(out), "--metric", "rouge1_f"]
    flags += ["--search", "decode.sampler=sample,greedy"]
    assert main([*flags, "train.learning_rate=1e30,1e-6,0.05"]) == 0
    printed = capsys.readouterr().out
    assert len(list(out.iterdir())) == 3 and printed.count("diverged") == 2
    validations = list(out.glob("*/eval/validation-*"))
    assert [scores(folder)["split"] for folder in validations] == ["validation"] * 4
    best = max(validations, key=lambda folder: scores(folder)["scores"]["rouge1_f"])
    assert list(out.glob("*/eval/test")) == [best.parent / "test"]
    assert scores(best.parent / "test")["settings"] == scores(best)["settings"]
    stored = json.loads((best.parent.parent / "config.json").read_text())
    assert stored["train"]["learning_rate"] == 0.05
    assert stored["decode"]["sampler"] == scores(best)["settings"]["decode.sampler"]
    for path in (out, best.parent.parent):
        assert compare.main([str(path), "--against", "tiny-tuned"]) == 0
        assert "trial-" not in capsys.readouterr().out

    lost = next(folder for folder in validations if folder != best) / "scores.json"
    before = lost.read_text()
    lost.unlink()
    kept = written(out, "*/eval/*/scores.json") | written(out, "*/best/*")
    assert main([*flags, "train.learning_rate=0.050,0.000001"]) == 0
    assert lost.read_text() == before and len(list(out.iterdir())) == 3
    command = next(line for line in printed.splitlines() if line.startswith("  exrec train "))
    assert train.main(shlex.split(command)[2:]) == 0
    assert {path: path.stat().st_mtime_ns for path in kept} == kept

    assert main([*flags[:-2], "--search", "train.learning_rate=1e-6,0.05", "--metric", "text_ppl"]) == 0
    assert list(out.glob("*/eval/test")) == [best.parent / "test"]


def test_a_trials_process_stops_the_search_on_bad_data(tmp_path, capfd):
    flags = "--config small_nrt --search train.learning_rate=0.1,0.2 --metric lift"
    assert main([*flags.split(), "--data", str(tmp_path / "absent.csv"), "--out", str(tmp_path)]) == 2
    err = capfd.readouterr().err
    assert "absent.csv" in err and "[2/2]" not in err


def test_a_grid_has_every_combination_once():
    search = ["model.latent_widths=[8,4],[16,8]", "train.clip_norm=none,1,1.0"]
    points = [
        (each.config.model.latent_widths, each.config.train.clip_norm)
        for each in plan_trials("small_cvae", [], search, None)
    ]
    assert points == [((8, 4), None), ((8, 4), 1), ((16, 8), None), ((16, 8), 1)]
    assert len(plan_trials("small_cvae", [], search, 9)) == 4


def test_draws_follow_their_scales_and_more_of_them_keep_the_first():
    search = ["train.learning_rate=1e-4:1:log", "model.layers=1:4", "train.weight_decay=0:1"]
    trials = plan_trials("small_peter", [], search, 200)
    decades = collections.Counter(math.floor(math.log10(each.config.train.learning_rate)) for each in trials)
    layers = collections.Counter(each.config.model.layers for each in trials)
    quarters = collections.Counter(int(each.config.train.weight_decay * 4) for each in trials)
    for counts, values in ((decades, range(-4, 0)), (layers, range(1, 5)), (quarters, range(4))):
        assert all(30 <= counts[value] <= 70 for value in values) and sum(counts[value] for value in values) >= 199
    assert [each.run for each in plan_trials("small_peter", [], search[::-1], 5)] == [each.run for each in trials[:5]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.layers", "KEY=A,B,C"),
        ("model.layer=1,2", "Did you mean 'model.layers'"),
        ("model.layers=1,0", "Cannot try model.layers=0"),
        ("model.layers=1:3", "Add --trials"),
        ("model.layers=3:1 --trials 2", "LOW below HIGH"),
        ("model.layers=1:9:2 --trials 2", "A range is"),
        ("model.dropout=0:0.5:log --trials 2", "above 0"),
        ("model.dropout=0:7 --trials 2", "Cannot try model.dropout=7"),
        ("model.layers=1,2 --trials 0", "from 1 to"),
        ("model.layers=1,2 --set model.layers=3", "given twice"),
        ("seed=0,1", "exrec reproduce"),
        ("eval.protocol=peter,standard", "scored alike"),
        ("model.keywords=none,feature", "see more"),
        ("decode.guidance=0,1 --metric text_ppl", "no effect on text_ppl"),
        ("model.layers=1,2 --metric rouge1", "Did you mean 'rouge1_"),
        ("model.layers=1,2 --jobs 0", "1 or more"),
    ],
)
def test_slips_are_caught_before_any_training(tmp_path, capsys, arguments, message):
    assert (
        main(["--config", "small_peter", "--out", str(tmp_path), "--metric", "lift", "--search", *arguments.split()])
        == 2
    )
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
