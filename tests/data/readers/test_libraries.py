"""`hf:` and `tfds:` sources, on local folders only."""

import sys

import pytest

from exrec_jax import export
from exrec_jax.data.preparing.preparation import prepare_corpus
from exrec_jax.system.errors import InputError


@pytest.fixture
def datasets(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    import datasets

    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return datasets


def test_a_saved_or_plain_folder_is_read_through_datasets(datasets, tmp_path, reviews, prepare, as_jsonl):
    datasets.Dataset.from_list(reviews).save_to_disk(tmp_path / "saved")
    (tmp_path / "plain").mkdir()
    (tmp_path / "plain" / "data.jsonl").write_text(as_jsonl(reviews), encoding="utf-8")
    for folder in ("saved", "plain"):
        assert prepare_corpus(f"hf:{tmp_path / folder}", tmp_path / "out").digest == prepare(reviews).digest


def test_datasets_opens_a_corpus_and_its_splits_survive_the_way_back(datasets, tmp_path, reviews, prepare):
    corpus = prepare(reviews)
    files = {split: str(tmp_path / "corpus" / f"{split}.parquet") for split in corpus.splits}
    loaded = datasets.load_dataset("parquet", data_files=files)
    assert loaded["test"].to_list() == corpus.splits["test"].to_pylist()
    loaded.save_to_disk(tmp_path / "saved")
    for source in (f"hf:{tmp_path / 'saved'}", f"hf:{tmp_path / 'corpus'}", tmp_path / "corpus"):
        assert prepare_corpus(source, tmp_path / "out").digest == corpus.digest


def test_a_script_based_set_points_to_its_jsonl_files(datasets, tmp_path):
    (tmp_path / "scripted").mkdir()
    (tmp_path / "scripted" / "scripted.py").write_text("")
    with pytest.raises(InputError, match=r"loading script.*JSONL"):
        prepare_corpus(f"hf:{tmp_path / 'scripted'}", tmp_path / "out")


def test_a_tfds_export_opens_in_tfds_and_comes_back_the_same(tmp_path, reviews, prepare, monkeypatch):
    tfds = pytest.importorskip("tensorflow_datasets")
    corpus = prepare([{**row, "rating": 3.7} for row in reviews])
    folder = tmp_path / "data" / "exrec_corpus" / "1.0.0"
    for _ in range(2):
        assert export.main([str(tmp_path / "corpus"), "--out", str(folder)]) == 0
    source = tfds.builder_from_directory(folder).as_data_source(split="test")
    assert [row["text"].decode() for row in source] == corpus.splits["test"]["text"].to_pylist()
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "data"))
    for spec in (folder, tmp_path / "data", "exrec_corpus"):
        assert prepare_corpus(f"tfds:{spec}", tmp_path / "out").digest == corpus.digest
    assert "tensorflow" not in sys.modules
    with pytest.raises(InputError, match="no longer downloadable"):
        prepare_corpus("tfds:amazon_us_reviews", tmp_path / "out")


def test_an_export_never_replaces_another_folder(tmp_path, reviews, prepare, capsys):
    prepare(reviews)
    assert export.main([str(tmp_path / "corpus"), "--out", str(tmp_path / "corpus")]) == 2
    assert "left alone" in capsys.readouterr().err
