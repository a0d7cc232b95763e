"""What a model that learns from whole reviews is given, and what the others are told."""

import pytest

from exrec_jax.config.loading import load_config
from exrec_jax.jobs.sources import load_corpus
from exrec_jax.system.errors import InputError


@pytest.fixture
def load(tmp_path, as_jsonl):
    def load(rows, path=tmp_path / "reviews.jsonl", sparse=False):
        if rows is not None:
            path.write_text(as_jsonl(rows), encoding="utf-8")
        return load_corpus(load_config("small_grounded" if sparse else "small_peter", {"data.path": str(path)}))

    return load


def counts(corpus):
    return list(corpus.info["counts"].values())


@pytest.mark.parametrize(
    "change",
    [
        lambda n, row: row | {"user": f"once{n}"},
        lambda n, row: row | {"text": f"Очень хорошая вещь номер {n}. Советую!"},
        lambda n, row: row | {"text": ""},
        lambda n, row: {name: cell for name, cell in row.items() if name != "text"},
    ],
    ids=["each user once", "Russian", "no words", "no text column"],
)
def test_data_without_a_core_is_kept_and_split(load, clean, caplog, change):
    rows = [change(n, row) for n, row in enumerate(clean)]
    corpus = load(rows, sparse=True)
    assert (counts(corpus), corpus.info["dropped"]) == ([72, 9, 9], {})
    assert corpus.reviews["text"].to_pylist() == [row.get("text", "") for row in rows]
    assert set(corpus.splits["test"]["item"].to_pylist()) <= set(corpus.splits["train"]["item"].to_pylist())
    assert "no limits" in caplog.text
    with pytest.raises(InputError):
        load(rows)


def test_dense_data_gets_the_usual_core(load, clean):
    assert load(clean, sparse=True).digest == load(clean).digest


def test_a_text_column_with_an_odd_name_is_not_passed_over(load, clean):
    with pytest.raises(InputError, match="--columns text=NAME"):
        load([{name.replace("text", "opinie"): cell for name, cell in row.items()} for row in clean], sparse=True)


@pytest.mark.parametrize(("rows", "user", "expected"), [(1, "u", [1, 0, 0]), (90, "Anonymous", [0, 0, 0])])
def test_empty_splits_serve_only_a_model_that_needs_none(load, prepare, clean, tmp_path, rows, user, expected):
    prepare([row | {"user": user} for row in clean[:rows]], min_reviews=0)
    corpus = load(None, tmp_path / "corpus", sparse=True)
    assert (counts(corpus), corpus.reviews.num_rows) == (expected, rows)
    with pytest.raises(InputError, match=r"validation or test rows.*small_grounded"):
        load(None, tmp_path / "corpus")


def test_ratings_alone_are_refused_by_a_model_that_writes(load, prepare, clean, tmp_path):
    prepare(clean, columns="text=")
    with pytest.raises(InputError, match="has no text"):
        load(None, tmp_path / "corpus")


def test_the_yelp_sample_needs_no_option(load, shared_data):
    corpus = load(None, shared_data / "raw" / "yelp-sample.csv.gz", sparse=True)
    assert (corpus.reviews.num_rows, counts(corpus)) == (2000, [1600, 200, 200])
