import errno
import json
import pathlib
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from exrec_jax.data.corpus.format import Corpus, is_corpus, open_corpus, write_corpus
from exrec_jax.data.corpus.reviews import ReviewFile
from exrec_jax.system.errors import InputError


@pytest.fixture
def corpus(prepare, reviews):
    return prepare(reviews)


@pytest.fixture
def smaller(corpus):
    return Corpus({split: table.slice(1) for split, table in corpus.splits.items()}, corpus.info)


def test_a_corpus_opens_as_it_was_written_and_names_no_folder(corpus, tmp_path):
    opened = open_corpus(tmp_path / "corpus")
    assert (opened.digest, opened.info) == (corpus.digest, corpus.info)
    assert opened.info["counts"] == {"train": 38, "validation": 5, "test": 5}
    assert tmp_path.name not in (tmp_path / "corpus" / "corpus.json").read_text()


@pytest.mark.parametrize("from_inside", [False, True])
def test_a_corpus_replaces_a_corpus(smaller, tmp_path, monkeypatch, from_inside):
    monkeypatch.chdir(tmp_path / "corpus" if from_inside else tmp_path)
    path = "." if from_inside else "corpus"
    write_corpus(smaller, path)
    assert open_corpus(path).digest == smaller.digest
    assert len(list(tmp_path.rglob("*"))) == 6


@pytest.mark.parametrize("target", ["corpus", "new"])
@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("step", ["write", "rename"])
def test_a_failed_write_changes_nothing(corpus, smaller, tmp_path, monkeypatch, target, failure, step):
    owner, name = (pq, "write_table") if step == "write" else (pathlib.Path, "rename")
    real = getattr(owner, name)

    def fail_late(first, second, **options):
        if first is smaller.splits["test"] or (step == "rename" and first.name == "new"):
            raise failure
        return real(first, second, **options)

    monkeypatch.setattr(owner, name, fail_late)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises((InputError, KeyboardInterrupt)):
        write_corpus(smaller, tmp_path / target)
    assert sorted(tmp_path.rglob("*")) == before
    assert open_corpus(tmp_path / "corpus").digest == corpus.digest


@pytest.mark.parametrize("target", ["notes", "corpus", "notes/mine.txt"])
def test_other_files_are_never_replaced(corpus, tmp_path, target):
    mine = tmp_path / target.partition("/")[0] / "mine.txt"
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("keep")
    with pytest.raises(InputError, match="new folder"):
        write_corpus(corpus, tmp_path / target)
    assert mine.read_text() == "keep"
    assert not is_corpus(mine)


@pytest.mark.parametrize("text", ["[1]", "", "not JSON", '{"format_version": 1}', '{"counts": {}, "users": 3}'])
def test_another_program_s_corpus_json_is_never_replaced(corpus, tmp_path, text):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "corpus.json").write_text(text)
    with pytest.raises(InputError, match="not a corpus"):
        write_corpus(corpus, tmp_path / "mine")
    assert (tmp_path / "mine" / "corpus.json").read_text() == text


@pytest.mark.parametrize(("version", "name"), [(1, "reviews.parquet"), (2, "reviews.parquet"), (2, "train.parquet")])
@pytest.mark.parametrize(
    "write", [lambda path: pq.write_table(pa.table({"a": [1]}), path), lambda p: p.write_text("a")]
)
def test_nor_is_a_file_that_only_has_the_name_of_ours(corpus, smaller, tmp_path, version, name, write):
    write_corpus(smaller if version == 1 else corpus, tmp_path / "corpus")
    write(tmp_path / "corpus" / name)
    with pytest.raises(InputError, match=f"would lose {name}"):
        write_corpus(corpus, tmp_path / "corpus")


def test_a_corpus_that_was_cut_short_is_replaced(corpus, tmp_path):
    path = tmp_path / "corpus" / "train.parquet"
    path.write_bytes(path.read_bytes()[:100])
    write_corpus(corpus, tmp_path / "corpus")
    assert open_corpus(tmp_path / "corpus").digest == corpus.digest


def test_the_reviews_of_format_1_are_its_splits(smaller, tmp_path):
    write_corpus(smaller, tmp_path / "old")
    opened = open_corpus(tmp_path / "old")
    assert (opened.info["format_version"], opened.titles) == (1, {})
    rows = [(row["user"], row["text"], split) for split, table in smaller.splits.items() for row in table.to_pylist()]
    assert [(row["user"], row["text"], row["split"]) for row in opened.reviews.to_pylist()] == rows


def test_the_whole_digest_does_not_depend_on_how_the_rows_are_stored(corpus):
    parts = ReviewFile.of([corpus.reviews.slice(0, 5), corpus.reviews.slice(5)])
    assert pickle.loads(pickle.dumps(Corpus(corpus.splits, {}, {}, parts))).whole_digest == corpus.whole_digest


def test_datasets_opens_the_folder_as_three_splits(corpus, tmp_path):
    import datasets

    loaded = datasets.load_dataset("parquet", data_dir=str(tmp_path / "corpus"), cache_dir=str(tmp_path / "cache"))
    assert loaded.num_rows == corpus.info["counts"]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("corpus.json", lambda data: data[:20], "not valid JSON"),
        ("corpus.json", lambda data: json.dumps({"format_version": 99}).encode(), "Upgrade"),
        ("corpus.json", lambda data: data.replace(b'"test": 5', b'"test": 6'), "test.parquet has 5 rows"),
        ("test.parquet", lambda data: data[:-30], "test.parquet cannot be read"),
        ("test.parquet", lambda data: data.replace(b"B00", b"C00", 1), "test.parquet cannot be read"),
        ("test.parquet", None, "test.parquet is missing"),
        ("items.parquet", None, "items.parquet is missing"),
        ("corpus.json", lambda data: data.replace(b'"reviews": 48', b'"reviews": 9'), "reviews.parquet has 48 rows"),
        ("reviews.parquet", lambda data: data[:-30], "reviews.parquet cannot be read"),
        ("reviews.parquet", lambda data: data.replace(b"B00", b"C00", 1), "reviews.parquet cannot be read"),
    ],
)
def test_a_damaged_or_newer_corpus_is_refused(corpus, tmp_path, name, change, message):
    path = tmp_path / "corpus" / name
    if change:
        path.write_bytes(change(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(InputError, match=message):
        open_corpus(tmp_path / "corpus").reviews.validate()
