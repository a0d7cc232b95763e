import gzip
import json
import os
import random
import re
import subprocess
import sys
from collections import Counter

import pytest

from exrec_jax import prepare as command
from exrec_jax.data.corpus.format import open_corpus
from exrec_jax.data.preparing import workers
from exrec_jax.data.preparing.preparation import prepare_corpus
from exrec_jax.system.errors import InputError


@pytest.fixture
def split_rows(expected_rows):
    names = ["user", "item", "rating", "text", "feature", "opinion"]
    splits = ["train", "train", "test", "train", "valid", "TRAIN"] * 8
    return [
        {**dict(zip(names, row, strict=True)), "split": split} for row, split in zip(expected_rows, splits, strict=True)
    ]


def test_bad_rows_are_dropped_and_counted_with_their_lines(prepare, reviews, expected_rows, rows_of, as_jsonl):
    extra = {**reviews[0], "item": "other"}
    bad = [{**extra, "rating": 0}, {**extra, "rating": None}, {**extra, "text": " "}, {**extra, "user": ""}]
    corpus = prepare(as_jsonl(bad) + '{"user": "cut\n' + as_jsonl(reviews))
    assert rows_of(corpus) == expected_rows
    assert corpus.info["rating_scale"] == [1, 5]
    assert corpus.info["first_dropped_lines"] == {
        "rating outside the scale": [1],
        "missing or unreadable rating": [2],
        "missing text": [3],
        "missing user or item": [4],
        "broken line": [5],
    }
    assert sum(corpus.info["dropped"].values()) == 5


def test_an_unclosed_quote_costs_one_row(prepare, reviews, expected_rows, rows_of, as_csv):
    header, *lines = as_csv([{**row, "text": row["text"].splitlines()[1]} for row in reviews]).splitlines()
    corpus = prepare("\n".join([header, 'x,y,5,"The tone is', *lines]))
    assert rows_of(corpus) == expected_rows
    assert corpus.info["first_dropped_lines"] == {"broken line": [2]}


def test_many_bad_rows_are_an_error(prepare, reviews):
    with pytest.raises(InputError, match=r"(?s)Too many.*24  dropped: missing or unreadable rating.*--columns"):
        prepare([{**row, "rating": "good"} if n % 2 else row for n, row in enumerate(reviews)])


@pytest.mark.parametrize(
    ("ratings", "scale"),
    [
        ([2, 7, 10], [1, 10]),
        ([0.5, 3, 5], [0.5, 5]),
        (["3/10", "4/10", "5/10"], [1, 10]),
        ([20, 60, 90], [1, 100]),
        ([0, 1, 1], [0, 1]),
    ],
)
def test_the_scale_is_recorded(prepare, reviews, ratings, scale):
    corpus = prepare([{**row, "rating": ratings[n % 3]} for n, row in enumerate(reviews)])
    assert (corpus.info["rating_scale"], corpus.info["dropped"]) == (scale, {})


def test_two_scales_are_not_mixed(prepare, reviews):
    with pytest.raises(InputError, match=r"two scales.*4/5.*8/10"):
        prepare([{**row, "rating": ["4/5", "8/10"][n % 2]} for n, row in enumerate(reviews)])


def test_two_text_columns_need_a_choice(prepare, reviews, expected_rows, rows_of):
    rows = [{**row, "Comment": "Thank you"} for row in reviews]
    with pytest.raises(InputError, match=r"'text' or 'comment'.*--columns"):
        prepare(rows)
    assert rows_of(prepare(rows, columns="text=Text")) == expected_rows
    with pytest.raises(InputError, match="Did you mean 'comment'"):
        prepare(rows, columns={"text": "coment"})


@pytest.mark.parametrize("seed", range(5))
def test_limits_hold_together_and_no_copy_crosses_a_split(prepare, seed):
    draw = random.Random(seed)
    features = ["sound", "strap", "price", "finish", "tone", "neck", "case", "cable", "bridge", "pedal", "knob"]
    rows = []
    for number in range(300):
        feature = features[int(draw.random() ** 3 * len(features))]
        text = f"I have had it a year and I play it at home every day. The {feature} is great for {number} gigs."
        row = {"user": f"u{draw.randrange(30)}", "item": f"i{draw.randrange(30)}", "rating": 4, "text": text}
        copies = [row, {**row, "item": f"i{draw.randrange(30)}"}, {**row, "user": "u0", "text": text.upper()}]
        rows += [row, *draw.sample(copies, draw.choice([0, 0, 1, 3]))]
    corpus = prepare(rows, min_reviews=5, min_feature_count=12, seed=seed)
    kept = [{**row, "split": split} for split, table in corpus.splits.items() for row in table.to_pylist()]
    assert len(kept) + sum(corpus.info["dropped"].values()) == len(rows)
    for column, least in (("user", 5), ("item", 5), ("feature", 12)):
        assert min(Counter(row[column] for row in kept).values()) >= least
    assert len({(row["user"], row["item"]) for row in kept}) == len(kept)
    assert len({(row["user"], row["text"]) for row in kept}) == len(kept)
    assert len({(row["text"], row["split"]) for row in kept}) == len({row["text"] for row in kept})


def test_a_rare_feature_gives_way_to_a_common_one(prepare, reviews, rows_of):
    reviews[0]["text"] = "The zipper is awful. It has a nice sound."
    assert ("0005019281", "B000", 5, "it has a nice sound", "sound", "nice") in rows_of(prepare(reviews))


def test_reviews_that_say_nothing_get_counts_and_an_option(prepare, reviews):
    with pytest.raises(InputError, match=r"(?s)48  dropped: no feature.*English-only.*--keep-sentences"):
        prepare([{**row, "text": "ok"} for row in reviews])


def test_other_languages_pass_intact_as_whole_sentences(prepare, reviews):
    texts = ["звук очень хороший", "यह बहुत अच्छा है", "音质很好", "die größe passt gut", "ดีมาก", "الصوت جميل جدا"]
    corpus = prepare([{**row, "text": texts[n % 6] + "!"} for n, row in enumerate(reviews)], keep_sentences=True)
    assert set(corpus.splits["train"]["text"].to_pylist()) == set(texts)


def test_a_sparse_file_is_told_an_option_that_works(prepare, reviews):
    rows = [{**row, "user": f"u{n // 2}"} for n, row in enumerate(reviews)]
    with pytest.raises(InputError, match=r"(?s)48  dropped: user or item.*--min-reviews 2`, 48 rows"):
        prepare(rows)
    assert all(table.num_rows for table in prepare(rows, min_reviews=2).splits.values())


@pytest.mark.parametrize("spell", ["2024-{m:02}-{d:02}", "{d}/{m}/2024", "{m}/{d}/2024 10:00", "17{m:02}{d:02}0000000"])
def test_a_time_split_holds_out_the_latest(prepare, reviews, spell):
    rows = [{**row, "date": spell.format(m=12 - n // 4, d=20 - 5 * (n % 4))} for n, row in enumerate(reviews)]
    test = prepare(rows, split="time").splits["test"].to_pylist()
    assert [(row["user"], row["item"]) for row in test] == [(row["user"], row["item"]) for row in reviews[:5]]


def test_an_ambiguous_date_matters_only_to_a_time_split(prepare, reviews):
    rows = [{**row, "date": "01/02/2024"} for row in reviews]
    prepare(rows)
    with pytest.raises(InputError, match=r"01/02/2024.*line 1.*YYYY-MM-DD"):
        prepare(rows, split="time")


def test_a_split_source_keeps_its_rows_and_warns_of_duplicates(prepare, split_rows, rows_of, caplog):
    split_rows[0]["text"] = "=1+1 <script> 5% &amp; Größe"
    split_rows.append({**split_rows[0], "split": "test"})
    corpus = prepare(split_rows, min_reviews=99)
    for split in corpus.splits:
        given = [tuple(row.values())[:6] for row in split_rows if split.startswith(row["split"].lower())]
        assert rows_of(corpus, split) == given
    assert "duplicate the user and item" in caplog.text
    assert prepare(split_rows, resplit=True).info["counts"]["test"] == 5


@pytest.mark.parametrize("dropped", [(), ("feature", "opinion")])
@pytest.mark.parametrize("junk", [{"text": "zz", "rating": 99}, {"text": "", "feature": None, "rating": "junk"}])
def test_junk_in_test_rows_changes_nothing_else(prepare, split_rows, junk, dropped):
    def without(rows):
        return [{name: value for name, value in row.items() if name not in dropped} for row in rows]

    clean = prepare(without(split_rows))
    dirty = prepare(without({**row, **junk} if row["split"] == "test" else row for row in split_rows))
    assert dirty.info | {"source_hash": ""} == clean.info | {"source_hash": ""}
    assert all(dirty.splits[split].equals(clean.splits[split]) for split in ("train", "validation"))


def test_files_named_for_splits_are_splits_unless_alone(tmp_path, reviews, as_csv):
    for name, rows in (("train", reviews[:42]), ("test", reviews[42:])):
        (tmp_path / f"{name}.csv").write_text(as_csv(rows), encoding="utf-8")
    both = prepare_corpus([tmp_path / "train.csv", tmp_path / "test.csv"], tmp_path / "out")
    assert both.info["counts"] == {"train": 38, "validation": 4, "test": 6}
    assert both.splits["test"]["text"].to_pylist() == [row["text"] for row in reviews[42:]]
    assert prepare_corpus(tmp_path / "train.csv", tmp_path / "out").info["counts"]["test"] == 4


def test_workers_serve_an_unguarded_script_in_an_ascii_locale(tmp_path, prepare, reviews):
    corpus = prepare(reviews)
    (tmp_path / "script.py").write_text(
        "import sys\n"
        "from exrec_jax.data.preparing import preparation, workers\n"
        "workers._BATCH_ROWS, workers._BATCHES_WITHOUT_WORKERS = 3, 1\n"
        "print('started')\n"
        "print(preparation.prepare_corpus(sys.argv[1], sys.argv[2]).digest)\n"
    )
    assert len(reviews) < workers._BATCH_ROWS
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py", tmp_path / "my reviews", tmp_path / "out"],
        env={**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.split() == ["started", corpus.digest]


def test_the_command_reports_and_a_failure_spares_the_corpus(tmp_path, reviews, as_csv, capsys):
    (tmp_path / "r.csv").write_text(as_csv(reviews).replace("text", "Your words", 1), encoding="utf-8")
    argv = [str(tmp_path / "r.csv"), "--out", str(tmp_path / "out")]
    assert command.main([*argv, "--columns", "text=Your words", "--seed", "3"]) == 0
    assert "48 of 48 rows kept (38 train, 5 validation, 5 test); 8 users, 6 items" in capsys.readouterr().out
    digest = open_corpus(tmp_path / "out").digest
    assert command.main(argv) == 2
    assert re.search("'your words'.*--columns text=NAME", capsys.readouterr().err)
    assert open_corpus(tmp_path / "out").digest == digest


def test_a_benchmark_file_keeps_its_rows_exactly(shared_data, tmp_path):
    path = shared_data / "bench" / "instruments.jsonl.gz"
    rows = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    for split, table in prepare_corpus(path, tmp_path / "out").splits.items():
        assert [{**row, "split": split} for row in table.to_pylist()] == [row for row in rows if row["split"] == split]
