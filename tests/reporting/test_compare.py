import csv
import io
import json
import shutil
import statistics
import string
import subprocess

import pytest

from exrec_jax.compare import main
from exrec_jax.evaluation.metrics.registry import FLOORS
from exrec_jax.evaluation.metrics.scorer import score
from tests.evaluation.metrics.corpora import hotel_corpus
from tests.reporting.made_runs import make_run

USUAL_FLOORS = [floor.title for floor in FLOORS.values() if not floor.optional]
HOSTILE_NAMES = [
    string.punctuation.replace("/", ""),
    "[1] first",
    "*star",
    "\\input{missing} 100%",
    "=1+1",
    "a|b <img src=x>",
    "line\n\nbreak\x1b[31m",
    "naïve Ångström ç ő ß € 模型 модель 🙂",
    "^^41 --- !`",
]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for seed in range(3):
        make_run(folder / f"weak-seed{seed}", skill=0.3, seed=seed)
    make_run(folder / "oracle", skill=1.0, sees=["reference"])
    make_run(folder / "strong_one", skill=0.8)
    return folder


@pytest.fixture(scope="module")
def hostile(runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    return [shutil.copytree(runs / "oracle", folder / name) for name in HOSTILE_NAMES]


def printed(capsys, *arguments):
    assert main(list(map(str, arguments))) == 0
    return capsys.readouterr().out


def table(capsys, *arguments):
    return list(csv.DictReader(io.StringIO(printed(capsys, *arguments, "--format", "csv"))))


def models(capsys, *arguments):
    return {row["run"]: row for row in table(capsys, *arguments) if row["source"] == "measured"}


def stored(run, name):
    return json.loads((run / "eval" / "test" / "scores.json").read_text())["scores"][name]


def test_floors_come_first_and_models_are_grouped_by_what_they_saw(runs, capsys):
    lines = printed(capsys, *sorted(runs.iterdir())).splitlines()
    cells = [[cell.strip() for cell in line.split("|")[1:3]] for line in lines[2:] if line.startswith("|")]
    assert cells == [[name, "nothing"] for name in (*USUAL_FLOORS, "strong_one", "weak")] + [["oracle", "reference"]]
    assert "Protocol peter" in lines[-1]


def test_seeds_share_a_row_with_their_mean_and_sample_deviation(runs, capsys):
    values = [stored(run, "rouge1_f") for run in runs.glob("weak*")]
    row = models(capsys, *runs.glob("weak*"), runs / "weak-seed0")["weak"]
    assert row["runs"] == "3"
    assert float(row["rouge1_f"]) == pytest.approx(statistics.mean(values))
    assert float(row["rouge1_f_std"]) == pytest.approx(statistics.stdev(values))


def test_splits_share_a_row_and_weigh_equally(tmp_path, capsys):
    for seed, split in ((0, 1), (2, 1), (4, 2)):
        make_run(tmp_path / f"m-seed{seed}-split{split}", seed=seed, split_index=split)
    assert float(models(capsys, *tmp_path.iterdir())["m"]["text_ppl"]) == ((5 + 7) / 2 + 9) / 2
    assert list(models(capsys, *tmp_path.glob("*-split1"))) == ["m"]


def test_rows_are_named_so_that_none_is_ambiguous(runs, tmp_path, capsys):
    for source, target in (("oracle", "a/run"), ("strong_one", "b/run"), ("weak-seed0", "x"), ("weak-seed1", "y")):
        shutil.copytree(runs / source, tmp_path / target)
    assert set(models(capsys, *(tmp_path / name for name in ("a/run", "b/run", "x", "y")))) == {
        "a/run",
        "b/run",
        "x, y",
    }


def test_a_later_evaluation_is_a_row_of_its_own(tmp_path, capsys, monkeypatch):
    make_run(tmp_path / "m", settings={"decode.sampler": "greedy"})
    make_run(tmp_path / "m", settings={"decode.sampler": "beam"}, evaluation="test-2")
    monkeypatch.chdir(tmp_path / "m")
    assert list(models(capsys, ".", "eval/test-2")) == ["m", "m/test-2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corpus": hotel_corpus(seed=1)}, "different corpora"),
        ({"protocol": "standard"}, "different protocols (peter and standard)"),
        ({"max_words": 4}, "different word limits"),
        ({"split_index": 2}, "different splits of the corpus"),
    ],
)
def test_numbers_that_do_not_compare_never_share_a_column(runs, tmp_path, capsys, options, message):
    assert main([str(runs / "oracle"), str(make_run(tmp_path / "other", **options))]) == 2
    out, err = capsys.readouterr()
    assert message in err and not out


def test_perplexity_over_another_vocabulary_is_marked(runs, tmp_path, capsys):
    out = printed(capsys, runs / "oracle", make_run(tmp_path / "bpe", vocabulary="gpt2"))
    assert out.count("5.0†") == 1 and "another vocabulary (gpt2)" in out


def test_the_bootstrap_finds_a_real_gap_and_no_gap_to_a_copy(runs, tmp_path, capsys):
    copy = shutil.copytree(runs / "strong_one", tmp_path / "copy")
    rows = models(capsys, *runs.iterdir(), copy, "--against", "strong_one")
    for name in ("bleu4", "lift", "rmse"):
        gap, low, high, p = (float(rows["weak"][f"{name}_{part}"]) for part in ("diff", "low", "high", "p"))
        assert gap == pytest.approx(float(rows["weak"][name]) - float(rows["strong_one"][name]), abs=1e-5)
        assert low < gap < high and low * high > 0 and p < 0.01
        assert (float(rows["copy"][f"{name}_diff"]), float(rows["copy"][f"{name}_p"])) == (0, 1)


def test_a_floor_can_be_the_baseline(runs, capsys):
    row = models(capsys, runs / "oracle", "--against", "Rating from biases")["oracle"]
    assert float(row["rmse_high"]) < 0 and "bleu1_diff" not in row


def test_the_bands_of_history_divide_the_rows_and_are_scored_alone(runs, capsys):
    rows = list(map(json.loads, (runs / "strong_one/eval/test/predictions.jsonl").read_text().splitlines()))
    bands = [row for row in table(capsys, runs / "strong_one", "--by-history") if row["run"] == "strong_one"][1:]
    assert len(bands) >= 3 and sum(int(band["rows"]) for band in bands) == len(rows)
    for band in bands:
        ends = list(map(int, band["history"].split(" to ")))
        inside = [(row["reference"], row["explanation"]) for row in rows if ends[0] <= row["history"] <= ends[-1]]
        assert float(band["bleu1"]) == pytest.approx(score(*zip(*inside, strict=True))["bleu1"])


def test_names_stay_text_in_markdown_and_csv(hostile, capsys):
    out = printed(capsys, *hostile)
    rows = [line.replace("\\\\", "").replace("\\|", "") for line in out.splitlines() if line.startswith("|")]
    assert len(rows) == 2 + len(USUAL_FLOORS) + len(hostile) and len({row.count("|") for row in rows}) == 1
    assert "\x1b" not in out and " <img" not in out
    assert "'=1+1" in models(capsys, *hostile)


def test_the_latex_compiles_whatever_the_names_hold(hostile, tmp_path, capsys):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex: apt-get install texlive-latex-base")
    body = printed(capsys, *hostile, "--format", "latex", "--against", HOSTILE_NAMES[0], "--by-history")
    (tmp_path / "t.tex").write_text(
        f"\\documentclass{{article}}\\begin{{document}}\n{body}\\end{{document}}\n", "ascii"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "t.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout[-2000:]
    assert "Missing character" not in (tmp_path / "t.log").read_text(errors="replace")


@pytest.mark.parametrize(
    ("damage", "flags", "message"),
    [
        ("eval/test/scores.json", [], "exrec evaluate"),
        ("manifest.json", [], "is not a run"),
        ("config.json", [], "config.json is missing"),
        ("eval/test/predictions.jsonl", ["--by-history"], "exrec evaluate"),
        (None, ["--against", "rum"], "Did you mean 'run'"),
        (None, ["--against", "Unigram model"], "can be resampled"),
        (None, ["--metrics", "blue4"], "Did you mean 'bleu4'"),
    ],
)
def test_bad_input_is_named(runs, tmp_path, capsys, damage, flags, message):
    run = shutil.copytree(runs / "oracle", tmp_path / "run")
    if damage:
        (run / damage).unlink()
    assert main([str(run), *flags]) == 2
    assert message in capsys.readouterr().err


def latex_rows(capsys, *arguments):
    first = printed(capsys, *arguments, "--format", "latex").split(r"\end{table*}")[0]
    rows = [
        [cell.strip() for cell in line.removesuffix(r" \\").split(" & ")]
        for line in first.splitlines()
        if " & " in line
    ]
    return first, {row[0]: row[3:] for row in rows}


def test_latex_ranks_a_row_among_those_that_saw_no_more(runs, capsys):
    text, rows = latex_rows(capsys, *runs.iterdir(), "--metrics", "bleu4", "rmse", "copied")
    assert rows["Model"] == [r"BLEU-4$\uparrow$", r"RMSE$\downarrow$", "Copied"]
    assert [cell.split(r"\hphantom")[0] for cell in rows["oracle"][:2]] == [r"\textbf{100.00}", r"\textbf{0.000}"]
    assert rows[r"strong\_one"][0].startswith(rf"\textbf{{{stored(runs / 'strong_one', 'bleu4'):.2f}}}")
    assert not any(row[2].startswith("\\") for row in rows.values())
    others = {row["run"]: row for row in table(capsys, *runs.iterdir()) if row["run"] not in ("oracle", "strong_one")}
    second = max(others, key=lambda name: float(others[name]["bleu4"] or 0))
    assert [name for name, row in rows.items() if row[0].startswith(r"\underline")] == [second]
    errors = [float(row["rmse"]) for row in others.values() if row["rmse"]] + [stored(runs / "strong_one", "rmse")]
    assert any(row[1].startswith(rf"\textbf{{{min(errors):.3f}}}") for row in rows.values())
    assert r"\label{tab:results}" in text and "The best is in bold" in text


def test_latex_stars_follow_the_p_values_and_ties_share_a_place(runs, tmp_path, capsys):
    copy = shutil.copytree(runs / "strong_one", tmp_path / "copy")
    flags = (*runs.glob("weak*"), runs / "strong_one", copy, "--against", "copy", "--metrics", "bleu4", "usr")
    text, rows = latex_rows(capsys, *flags)
    assert float(models(capsys, *flags)["weak"]["bleu4_p"]) < 0.01 and rows["weak"][0].endswith("$^{**}$")
    assert rows["copy"] == rows[r"strong\_one"] and rows["copy"][0].startswith(r"\textbf")
    assert "*" not in rows["copy"][0].split(r"\hphantom")[0]
    assert not any("underline" in row[0] for row in rows.values())
    assert "*" not in rows["weak"][1] and "not tested: usr" in text
