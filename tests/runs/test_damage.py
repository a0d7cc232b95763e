"""A damaged run names the file, and the cure that it prints works."""

import errno
import os
import random
import re
import shlex
import shutil

import pytest

import exrec_jax
from exrec_jax.__main__ import main
from exrec_jax.runs import lifecycle
from exrec_jax.runs.folder import RunFolder
from tests import run_files, tiny

pytestmark = pytest.mark.xdist_group("nrt")


@pytest.fixture
def run(tiny_runs, tmp_path):
    return shutil.copytree(tiny_runs("nrt"), tmp_path / "my run")


@pytest.fixture
def train(run, tiny_corpus, tmp_path):
    config = tiny.write_config(tmp_path / "tiny.py", tiny.settings("nrt"))
    return ["train", "--config", str(config), "--data", str(tiny_corpus), "--workdir", str(run)]


def test_a_flipped_bit_in_any_file_that_loading_reads_is_named(run):
    names, seeded = run_files.manifest(run)["checksums"], random.Random(0)
    assets = {f"assets/{name}" for name in run_files.contents(run / "assets")}
    assert {"config.json", *assets} < names.keys() and any("ocdbt" in name for name in names)
    for name in names:
        whole = (run / name).read_bytes()
        flipped = bytearray(whole)
        flipped[seeded.randrange(len(whole))] ^= 1 << seeded.randrange(8)
        (run / name).write_bytes(flipped)
        with pytest.raises(exrec_jax.InputError, match=re.escape(f"{name} is damaged") + ".*from a copy"):
            exrec_jax.load(run)
        (run / name).write_bytes(whole)
    assert exrec_jax.load(run).explain("u1", "i2").text


def test_assets_in_subfolders_have_checksums(run):
    (run / "assets/claims/deep").mkdir(parents=True)
    (run / "assets/claims/deep/a.json").write_text("[1]")
    folder = RunFolder(run)
    folder.seal_assets()
    (run / "assets/claims/deep/a.json").write_text("[3]")
    with pytest.raises(exrec_jax.InputError, match=r"claims/deep/a\.json is damaged"):
        folder.verify(folder.assets)


@pytest.mark.parametrize("part", ["best", "assets"])
def test_a_missing_folder_is_named_by_every_command_and_both_cures_work(part, run, train, tmp_path, capsys):
    copy = shutil.move(run / part, tmp_path / "copy")
    for command in (train, ["evaluate", str(run)], ["explain", str(run), "--user=u1", "--item=i2"]):
        assert main(command) == 2
        assert re.search(rf"my run/{part}(/\d+)? is missing\. Restore .* new --workdir", capsys.readouterr().err)
    if part == "best":
        assert main([*train, "--workdir", str(tmp_path / "new")]) == 0
        assert run_files.manifest(tmp_path / "new")["id"] != run_files.manifest(run)["id"]
    shutil.move(copy, run / part)
    assert main(train) == 0


@pytest.mark.parametrize(
    ("name", "keep"), [("scores.json", 40), ("predictions.jsonl", 40), ("floors.jsonl", 0), ("scores.json", None)]
)
def test_the_command_printed_for_damaged_scores_mends_them(name, keep, run, capsys):
    whole, path = run_files.contents(run / "eval/test"), run / "eval/test" / name
    compare = ["compare", str(run), "--against", "Constant sentence"]
    if keep is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:keep])
    left = run_files.contents(run / "eval/test")
    assert main(compare) == 2
    message = capsys.readouterr().err
    assert name in message
    assert main(shlex.split(re.search("`exrec (.*?)`", message)[1])) == 0
    assert main(compare) == 0
    assert run_files.contents(run / "eval/test") == whole
    assert run_files.contents(run / "eval/damaged-test") == left


def test_train_scores_a_finished_run_again_if_its_scores_are_damaged_and_keeps_other_files(run, train):
    (run / "eval/test/notes.txt").write_text("mine")
    whole = run_files.contents(run / "eval")
    (run / "eval/test/predictions.jsonl").write_text("{")
    assert main(train) == 0
    assert run_files.contents(run / "eval") == whole


def test_scores_of_other_settings_never_take_the_place_of_the_runs_own(run):
    (run / "eval/test/scores.json").unlink()
    left = run_files.contents(run / "eval/test")
    assert main(["evaluate", str(run), "--set", "eval.protocol=standard"]) == 0
    assert run_files.contents(run / "eval/test") == left
    assert run_files.scores(run, "test-2")["protocol"] == "standard"


def test_a_read_only_run_is_read_and_says_why_it_cannot_be_written(run, train, monkeypatch, capsys):
    """Root may write anywhere, so the system's answer is stood in for."""
    before, access = run_files.contents(run), os.access
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda path, mode: not str(path).startswith(str(run)) and access(path, mode))
        assert main(train) == 0
        for command in ([*train, "--set", "train.max_steps=9"], ["evaluate", str(run)]):
            assert main(command) == 2
            assert "my run is read-only. Make it writable" in capsys.readouterr().err
    assert run_files.contents(run) == before


def test_a_lock_that_cannot_be_written_is_not_taken_for_another_trainer(train, monkeypatch, capsys):
    def refuse(folder):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(lifecycle, "exclusive", refuse)
    assert main(train) == 2
    assert "make it writable" in capsys.readouterr().err
