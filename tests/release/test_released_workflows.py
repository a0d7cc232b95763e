import csv
import json
import shlex
import shutil

import pyarrow.parquet as pq
import pytest

import exrec_jax

pytestmark = pytest.mark.xdist_group("release")
SPLITS = ("train", "validation", "test")
RUNS = ["grounded", "diffusion", "cvae"]


def read(path):
    return json.loads(path.read_text())


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def part(new, old):
    """What `new` holds under the keys of `old`, since files and answers may gain fields."""
    return {key: new[key] for key in old}


def assert_same_splits(folder, stored):
    for split in SPLITS:
        old = pq.read_table(stored / f"{split}.parquet")
        assert pq.read_table(folder / f"{split}.parquet").select(old.column_names).to_pylist() == old.to_pylist()


def train_model_as(command, **more):
    """Makes the call that a recorded `exrec train` command stands for."""
    _, _, config, _, data, _, workdir, _, *pairs = shlex.split(command)
    settings = {}
    for key, value in (pair.split("=") for pair in pairs):
        words = key == "persona.encoder"
        settings[key] = value if words else json.loads(f"[{value}]" if key.endswith("widths") else value)
    return exrec_jax.train_model(config, data=data, workdir=workdir, settings=settings | more)


def test_prepare_corpus_makes_the_same_three_splits(here):
    corpus = exrec_jax.prepare_corpus("reviews.csv", "again", columns={"text": "text"}, seed=0, rating_scale=(1, 5))
    assert_same_splits(here / "again", here / "corpus")
    old, new = read(here / "corpus" / "corpus.json"), read(here / "again" / "corpus.json")
    assert old.keys() <= new.keys()
    assert new["format_version"] >= 1
    assert {split: corpus.splits[split].num_rows for split in SPLITS} == old["counts"]
    for info in (new, corpus.info):
        assert part(info["counts"], SPLITS) == old["counts"]
        assert all(info[key] == old[key] for key in ("rating_scale", "rows_read", "users", "items"))


def test_the_prepare_command_replaces_a_stored_corpus(exrec, here, recorded):
    exrec(recorded["prepare"])
    assert_same_splits(here / "corpus", here / "cvae" / "corpus")


def test_an_exported_corpus_reads_back(exrec, here):
    pytest.importorskip("tensorflow_datasets")
    exrec("export corpus --out exported")
    back = exrec_jax.prepare_corpus("tfds:exported", "back")
    columns = ["user", "item", "rating", "text", "feature", "opinion"]
    for split in SPLITS:
        tables = back.splits[split], pq.read_table(here / "corpus" / f"{split}.parquet")
        new, old = (sorted(tuple(row.values()) for row in table.select(columns).to_pylist()) for table in tables)
        assert new == old


@pytest.mark.parametrize("run", RUNS)
def test_the_same_command_on_a_finished_run_trains_nothing(run, exrec, here, recorded):
    command = recorded["runs"][run]["command"]
    old, log = read(here / run / "eval" / "test" / "scores.json"), lines(here / run / "metrics.jsonl")
    manifest = read(here / run / "manifest.json")
    assert "rmse" in exrec(command)
    result = train_model_as(command)
    assert old.keys() <= result.keys()
    promised = ["rmse", "mae"] if run == "grounded" else old["scores"]
    assert part(result["scores"], promised) == pytest.approx(part(old["scores"], promised), rel=2e-3)
    assert lines(here / run / "metrics.jsonl") == log
    kept = ["status", "best_step", "corpus_hash"]
    assert part(read(here / run / "manifest.json"), kept) == part(manifest, kept)


@pytest.mark.parametrize("run", ["diffusion", "cvae"])
def test_a_higher_step_limit_goes_on_from_the_stored_checkpoint(run, here, recorded):
    old, log = recorded["runs"][run]["resumed"], lines(here / run / "metrics.jsonl")
    keys = read(here / run / "manifest.json").keys()
    result = train_model_as(recorded["runs"][run]["command"], **{"train.max_steps": old["max_steps"]})
    manifest, longer = read(here / run / "manifest.json"), lines(here / run / "metrics.jsonl")
    assert keys <= manifest.keys()
    assert (manifest["status"], manifest["resumed_from_step"]) == ("complete", old["resumed_from_step"])
    assert longer[: len(log)] == log
    for key, value in old["last_log_line"].items():
        assert longer[-1][key] == (value if isinstance(value, str) else pytest.approx(value, rel=0.03, abs=0.01)), key
    assert manifest["best_step"] == old["best_step"]
    for name in ("text_ppl", "rmse"):
        assert result["scores"][name] == pytest.approx(old["scores"][name], rel=0.02)


@pytest.mark.parametrize("run", RUNS)
def test_evaluate_scores_a_stored_run_again_and_keeps_the_old_results(run, exrec, here):
    first, second = here / run / "eval" / "test", here / run / "eval" / "test-2"
    old, old_rows = read(first / "scores.json"), lines(first / "predictions.jsonl")
    if run == "cvae":
        shutil.rmtree(here / run / "corpus")
    exrec(f"evaluate {run} --split test" + " --data corpus" * (run == "cvae"))
    new, rows = read(second / "scores.json"), lines(second / "predictions.jsonl")
    assert read(first / "scores.json") == old
    assert old.keys() <= new.keys()
    facts = ["protocol", "sees", "rows", "split", "corpus_hash", "reviews_hash", "rating_range"]
    assert part(new, facts) == part(old, facts)
    for name in ["rmse", "mae"] + ["text_ppl"] * (run != "grounded"):
        assert new["scores"][name] == pytest.approx(old["scores"][name], rel=2e-3)
    for row, old_row in zip(rows, old_rows, strict=True):
        assert old_row.keys() <= row.keys()
        given = ["user", "item", "reference", "rating", "feature"]
        assert part(row, given) == part(old_row, given)
        assert row["predicted_rating"] == pytest.approx(old_row["predicted_rating"], abs=2e-3)
    if run != "grounded":
        assert old["scores"].keys() <= new["scores"].keys()
        # These rows were not screened for near ties, so one may fall the other way.
        assert sum(a["explanation"] != b["explanation"] for a, b in zip(rows, old_rows, strict=True)) <= 1
    assert "test-2" in exrec(f"compare {run}/eval/test {run}/eval/test-2")


def test_score_gives_the_old_figures(exrec, here, recorded):
    old = recorded["score"]
    printed = json.loads(exrec("score diffusion/eval/test/predictions.jsonl --corpus corpus --json"))
    assert old.keys() <= printed.keys()
    assert part(printed["scores"], old["scores"]) == pytest.approx(old["scores"])
    rows = lines(here / "diffusion" / "eval" / "test" / "predictions.jsonl")
    names = ("reference", "explanation", "rating", "predicted_rating", "feature", "item")
    columns = {f"{name}s": [row[name] for row in rows] for name in names}
    scores = exrec_jax.score(**columns, protocol="peter", corpus="corpus")
    assert part(scores, old["scores"]) == pytest.approx(old["scores"])


def test_compare_gives_the_old_table(exrec, recorded):
    printed = exrec("compare grounded diffusion cvae --format csv").splitlines()
    table = {row["run"]: row for row in csv.DictReader(printed)}
    for old in csv.DictReader(recorded["compare"]):
        assert part(table[old["run"]], old) == old


@pytest.mark.parametrize(("form", "mark"), [("markdown", "|"), ("latex", r"\begin{tabular}")])
def test_compare_sets_stored_runs_against_one_another(form, mark, exrec):
    table = exrec(f"compare diffusion cvae --format {form} --metrics rmse bleu1 --against cvae --by-history")
    assert all(word in table for word in (mark, "diffusion", "cvae"))


def test_report_shows_the_stored_explanations(exrec, here):
    exrec("report grounded diffusion cvae --out report.html")
    page = (here / "report.html").read_text(encoding="utf-8")
    for run in RUNS:
        assert lines(here / run / "eval" / "test" / "predictions.jsonl")[0]["explanation"] in page


def test_analyze_measures_the_same_latent_space(exrec, here, recorded):
    printed, old = json.loads(exrec("analyze cvae --out plots")), recorded["analyze"]["cvae"]
    assert printed == read(here / "plots" / "analysis.json")
    assert old.keys() <= printed["cvae"].keys()
    figures = ["rows", "uniformity", "alignment"]
    assert part(printed["cvae"], figures) == pytest.approx(part(old, figures), rel=0.01)
    for name in ("condition_signal", "mutual_information"):
        assert (here / "plots" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
