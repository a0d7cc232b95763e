import collections
import csv
import io
import json
import shutil
import statistics
import string
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.compare import main
from exrec_jax.evaluation.metrics.registry import FLOORS
from exrec_jax.evaluation.metrics.scorer import score
from exrec_jax.reporting.comparison import _bands
from tests.evaluation.metrics.corpora import corpus_of, hotel_corpus
from tests.reporting.made_runs import make_run, with_ranking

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


def test_the_bands_of_items_count_their_training_reviews(runs, tmp_path, capsys):
    counts = collections.Counter(hotel_corpus().splits["train"]["item"].to_pylist())
    rows = list(map(json.loads, (runs / "strong_one/eval/test/predictions.jsonl").read_text().splitlines()))
    found = table(capsys, runs / "strong_one", "--by-item-history", "--by-history")
    bands = [row for row in found if row["run"] == "strong_one" and row["item_history"] != "all"]
    assert len(bands) == 4 and sum(int(band["rows"]) for band in bands) == len(rows)
    for band in bands:
        ends = list(map(int, band["item_history"].split(" to ")))
        inside = [(row["reference"], row["explanation"]) for row in rows if ends[0] <= counts[row["item"]] <= ends[-1]]
        assert float(band["bleu1"]) == pytest.approx(score(*zip(*inside, strict=True))["bleu1"])
    bare = shutil.copytree(runs / "strong_one", tmp_path / "strong_one", ignore=shutil.ignore_patterns("corpus"))
    assert main([str(bare), "--by-item-history"]) == 2 and "--corpus" in capsys.readouterr().err
    assert table(capsys, bare, "--by-item-history", "--by-history", "--corpus", runs / "oracle/corpus") == found


@given(st.lists(st.sampled_from([0, 1, 2, 3, 9, 9, 9, 9, 9, 9]), max_size=30))
def test_each_count_is_in_one_band_and_unequal_counts_make_several(counts):
    bands = _bands(counts).values()
    assert all(sum(count in band for band in bands) == 1 for count in counts)
    assert all(band[0] in counts and band[-1] in counts for band in bands)
    assert min(len(set(counts)), 2) <= len(bands) <= 5


def test_a_breakdown_that_cannot_be_made_says_why(runs, tmp_path, capsys):
    rows = [(f"u{number}", "inn", 4.0, "a fine room", "room") for number in range(6)]
    run = make_run(tmp_path, corpus=corpus_of(rows[:3], test=rows[3:]))
    assert main([str(run), "--by-history", "--by-item-history"]) == 0
    for text in capsys.readouterr():
        assert "user has the same number of training reviews (0)" in text and "item has the same number" in text
        assert "| history" not in text
    assert "it covers only bleu1" in printed(capsys, runs / "oracle", "--by-history", "--metrics", "usr")


def test_a_shared_ranker_stands_once_and_wins_nothing(runs, tmp_path, capsys):
    ranked = [with_ranking(shutil.copytree(run, tmp_path / run.name), 0.123) for run in sorted(runs.iterdir())]
    assert "0.123" not in printed(capsys, *ranked)
    for metrics in (["all"], ["ndcg10"], ["bleu4", "ndcg10"]):
        scores = {row["run"]: row["ndcg10"] for row in table(capsys, *ranked, "--metrics", *metrics) if row["ndcg10"]}
        assert scores == {"Most liked items": "0.01", "Plain EASE": "0.02", "Shared ranker": "0.123"}
    text, rows = latex_rows(capsys, *ranked, "--metrics", "ndcg10")
    assert rows["Shared ranker"] == ["0.123"] and "textbf" not in text and "17 users" in text
    with_ranking(ranked[0], 0.2)
    rows = latex_rows(capsys, *ranked, "--metrics", "ndcg10")[1]
    assert rows["Ranker of oracle"] == [r"\textbf{0.200}"] and r"Ranker of strong\_one, weak" in rows


def test_a_run_without_texts_has_a_row_only_among_the_recommendations(runs, tmp_path, capsys):
    orders = with_ranking(shutil.copytree(runs / "strong_one", tmp_path / "orders"), 0.3, alone=True)
    rows = [(row["run"], row["ndcg10"]) for row in table(capsys, orders)]
    assert rows == [("Most liked items", "0.01"), ("Plain EASE", "0.02"), ("orders", "0.3")]
    assert "Protocol" not in printed(capsys, orders, "--metrics", "bleu4")
    out = printed(capsys, orders, runs / "oracle", "--against", "Constant sentence", "--by-history")
    assert out.count("| orders") == 1 and "80 test rows" in out
    assert main([str(orders), "--against", "Plain EASE"]) == 2 and "no bootstrap" in capsys.readouterr().err


def test_a_name_after_any_run_of_a_row_renames_the_row(runs, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(runs / "oracle", "name=kept")
    rows = models(capsys, *runs.glob("weak*"), "name=Ours (k=3)", "name=kept", "--against", "Ours (k=3)")
    assert {name: row["runs"] for name, row in rows.items()} == {"Ours (k=3)": "3", "name=kept": "1"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("name=A oracle", "after its run"),
        ("oracle name=", "after its run"),
        ("oracle name=strong_one strong_one", "Two rows are called 'strong_one'"),
        ("weak-seed0 name=A weak-seed1 name=B", "cannot be both 'A' and 'B'"),
        ("oracle sees=nothing", "records what it saw"),
    ],
)
def test_words_that_would_mislead_are_refused(runs, capsys, monkeypatch, words, message):
    monkeypatch.chdir(runs)
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err


def test_a_gap_in_a_column_says_how_to_fill_it(runs, tmp_path, capsys):
    other = make_run(tmp_path / "other", extras=["polarity"])
    assert main([str(runs / "oracle"), str(other), "--metrics", "bleu4", "polarity"]) == 0
    err = capsys.readouterr().err
    assert "polarity is missing for oracle:" in err and "--set eval.extras=polarity" in err and "bleu4" not in err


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
