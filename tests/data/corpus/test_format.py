import errno
import hashlib
import json
import pathlib
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.data.corpus.format import SCHEMA, SPLITS, Corpus, is_corpus, open_corpus, write_corpus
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


@pytest.mark.parametrize(
    ("whole", "name"), [(False, "reviews.parquet"), (True, "reviews.parquet"), (True, "train.parquet")]
)
@pytest.mark.parametrize(
    "write", [lambda path: pq.write_table(pa.table({"a": [1]}), path), lambda p: p.write_text("a")]
)
def test_nor_is_a_file_that_only_has_the_name_of_ours(corpus, smaller, tmp_path, whole, name, write):
    write_corpus(corpus if whole else smaller, tmp_path / "corpus")
    write(tmp_path / "corpus" / name)
    with pytest.raises(InputError, match=f"would lose {name}"):
        write_corpus(corpus, tmp_path / "corpus")


def test_a_corpus_that_was_cut_short_is_replaced(corpus, tmp_path):
    path = tmp_path / "corpus" / "train.parquet"
    path.write_bytes(path.read_bytes()[:100])
    write_corpus(corpus, tmp_path / "corpus")
    assert open_corpus(tmp_path / "corpus").digest == corpus.digest


@pytest.fixture
def of_format_1(smaller, tmp_path):
    write_corpus(smaller, tmp_path / "old")
    path = tmp_path / "old" / "corpus.json"
    info = json.loads(path.read_text()) | {"format_version": 1}
    del info["source_hash"]
    path.write_text(json.dumps(info))
    return open_corpus(tmp_path / "old")


def test_the_reviews_of_format_1_are_its_splits_and_it_can_be_replaced(of_format_1, smaller, corpus, tmp_path):
    assert (of_format_1.digest, of_format_1.titles) == (smaller.digest, {})
    rows = [(row["user"], row["text"], split) for split, table in smaller.splits.items() for row in table.to_pylist()]
    assert [(row["user"], row["text"], row["split"]) for row in of_format_1.reviews.to_pylist()] == rows
    write_corpus(corpus, tmp_path / "old")
    assert open_corpus(tmp_path / "old").whole_digest == corpus.whole_digest


@pytest.mark.parametrize("change", [{"rating": 3}, {"text": "The case is ugly."}, {"user": "other"}, {"item": "B009"}])
def test_a_source_is_known_by_its_reviews_whatever_was_cut_from_them(
    corpus, of_format_1, prepare, reviews, as_csv, change
):
    recut = prepare(as_csv(reviews), keep_sentences=True, seed=1)
    assert recut.digest != corpus.digest and recut.info["source_hash"] != corpus.info["source_hash"]
    assert recut.has_reviews_of(corpus) and recut.has_reviews_of(of_format_1)
    for other in (
        prepare([*reviews[:20], reviews[20] | change, *reviews[21:]]),
        prepare([*reviews, reviews[0] | change]),
    ):
        assert not other.has_reviews_of(corpus) and not other.has_reviews_of(of_format_1)


def test_format_2_kept_the_reviews_that_later_rows_now_replace(prepare, reviews, tmp_path):
    rows = [*reviews, reviews[0] | {"text": "The sound is awful."}]
    prepare([row | {"review_id": number} for number, row in enumerate(rows)])
    path = tmp_path / "corpus" / "reviews.parquet"
    pq.write_table(pq.read_table(path).drop_columns(["review", "address", "wording"]), path)
    stored = open_corpus(tmp_path / "corpus")
    assert len(set(stored.reviews["review"].to_pylist())) == 49
    assert prepare(rows).has_reviews_of(stored) and not prepare([*rows[:-1], rows[0] | {"rating": 2}]).has_reviews_of(
        stored
    )


def test_the_source_hash_follows_the_bytes_and_not_the_name(corpus, prepare, reviews):
    assert prepare(reviews, name="moved").info["source_hash"] == corpus.info["source_hash"]


@given(
    st.lists(
        st.tuples(st.lists(st.sampled_from(["a", '"', "\\", "\0", "u0000", "é😀", "\n"])).map("".join), st.floats())
    )
)
def test_the_digest_is_that_of_the_rows_as_json(cells):
    rows = [dict.fromkeys(SCHEMA.names, text) | {"rating": rating} for text, rating in cells]
    table = pa.Table.from_pylist(rows, SCHEMA)
    spelt = "".join(json.dumps([split, table.to_pydict()]) for split in SPLITS if rows)
    assert Corpus(dict.fromkeys(SPLITS, table), {}).digest == hashlib.sha256(spelt.encode()).hexdigest()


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
