"""Mistakes in what `train` is given. An exception that got past `main` would be a traceback."""

import pyarrow as pa
import pytest

from exrec_jax.__main__ import main
from exrec_jax.config.loading import shipped
from exrec_jax.data.corpus.format import Corpus, write_corpus
from tests import run_files, tiny


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def refused(*flags):
        assert main(["train", *flags]) == 2
        printed = capsys.readouterr()
        assert printed.out == ""
        assert not (tmp_path / "runs").exists()
        return printed.err

    return refused


@pytest.mark.parametrize("name", [name for name in shipped() if not name.startswith("small_")])
def test_a_paper_config_without_its_data_says_how_to_get_it(name, refusal):
    message = refusal("--config", name)
    assert "https://github.com/lileipisces/PETER" in message
    assert "in data/" in message
    assert message.partition("`exrec train --config ")[2].partition("`")[0] in shipped()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--config", "small_difusion"], "Did you mean 'small_diffusion'"),
        (["--config", "mine/missing.py"], "no config file 'mine/missing.py'"),
        (["--config", "small_peter", "--data", "missing.csv"], "missing.csv"),
        (["--config", "small_peter", "--set", "train.max_step=5"], "Did you mean 'train.max_steps'"),
        (["--config", "small_peter", "--set", "train.batch_size=8", "train.accumulation_steps=3"], "batch_size=9"),
    ],
)
def test_a_mistake_is_named_before_a_run_is_made(flags, message, refusal):
    assert message in refusal(*flags)


def test_a_folder_of_other_things_is_left_alone(refusal, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "not a run" in refusal("--config", "small_peter", "--workdir", str(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    "manifest", ['{"format_version": 1}', '{"format_version": 2, "status": "complete"}', "[1]", "not JSON", ""]
)
def test_another_programs_manifest_does_not_make_a_folder_ours(manifest, refusal, tmp_path):
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets/logo.png").write_text("mine")
    (tmp_path / "manifest.json").write_text(manifest)
    before = run_files.contents(tmp_path)
    assert "not a run" in refusal("--config", "small_peter", "--workdir", str(tmp_path))
    assert run_files.contents(tmp_path) == before


def test_advice_that_names_a_flag_of_prepare_points_to_that_command(refusal, tmp_path):
    (tmp_path / "my reviews.csv").write_text("who,item,rating,text\nann,inn,5,The pool was lovely.\n")
    message = refusal("--config", "small_peter", "--data", "my reviews.csv")
    assert "--columns user=NAME" in message
    assert "`exrec prepare 'my reviews.csv' --out CORPUS`" in message


@pytest.mark.parametrize("split", ["train", "validation"])
def test_a_missing_rating_is_not_left_to_become_a_nan_loss(split, refusal, tmp_path):
    corpus = tiny.corpus()
    rows = corpus.splits[split].to_pylist()
    rows[2]["rating"] = None
    table = pa.Table.from_pylist(rows, corpus.splits[split].schema)
    write_corpus(Corpus({**corpus.splits, split: table}, corpus.info), tmp_path / "corpus")
    assert f"Row 3 of {split}.parquet" in refusal("--config", "small_peter", "--data", "corpus")
