"""What the same command does to a run that is unfinished, finished, damaged or no longer the same."""

import pyarrow as pa
import pytest

from exrec_jax.__main__ import main
from exrec_jax.corpus.format import Corpus, write_corpus
from tests import run_files, tiny

pytestmark = pytest.mark.xdist_group("nrt")


def largest_file(folder):
    return max((path for path in folder.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)


def flip_bits(folder):
    data = bytearray(largest_file(folder).read_bytes())
    middle = len(data) // 2
    data[middle : middle + 64] = bytes(byte ^ 1 for byte in data[middle : middle + 64])
    largest_file(folder).write_bytes(data)


def lose_notes(folder):
    (folder / "notes/metadata").write_text("{")


@pytest.mark.parametrize("damage", [flip_bits, lose_notes])
def test_a_damaged_newest_checkpoint_falls_back_with_a_warning(command, begun, undisturbed, damage, capsys):
    damage(begun / "checkpoints/8")
    assert main(command) == 0
    assert "checkpoint 8 is damaged" in capsys.readouterr().err
    assert run_files.manifest(begun)["resumed_from_step"] == 6
    assert (begun / "checkpoints/damaged-8").is_dir()
    assert run_files.predictions(begun) == run_files.predictions(undisturbed)
    assert run_files.log(begun) == run_files.log(undisturbed)


def test_a_run_with_no_whole_checkpoint_is_not_started_over(command, begun, capsys):
    lose_notes(begun / "checkpoints/6")
    largest_file(begun / "checkpoints/8").write_bytes(b"")
    assert main(command) == 2
    assert "Every checkpoint is damaged" in capsys.readouterr().err
    assert run_files.checkpoints(begun) == [6, 8]


def test_a_nan_loss_stops_training_and_a_lower_rate_goes_on(command, begun, undisturbed, capsys):
    before = run_files.contents(begun / "checkpoints")
    assert main([*command, "--set", "train.learning_rate=1e37"]) == 1
    assert "NaN" in capsys.readouterr().err
    assert run_files.manifest(begun)["status"] == "failed"
    assert run_files.contents(begun / "checkpoints") == before
    assert main(command) == 0
    assert run_files.predictions(begun) == run_files.predictions(undisturbed)
    assert run_files.log(begun) == run_files.log(undisturbed)


def test_a_changed_corpus_is_refused_and_the_run_untouched(command, begun, tmp_path, capsys):
    corpus, before = tiny.corpus(), run_files.contents(begun)
    rows = corpus.splits["train"].to_pylist()
    rows[0]["text"] += " indeed"
    train = pa.Table.from_pylist(rows, corpus.splits["train"].schema)
    write_corpus(Corpus({**corpus.splits, "train": train}, corpus.info), tmp_path / "other")
    assert main([*command, "--data", str(tmp_path / "other")]) == 2
    assert "different corpus" in capsys.readouterr().err
    assert run_files.contents(begun) == before


@pytest.mark.parametrize("setting", ["model.width=32", "seed=1", "train.batch_size=8"])
def test_changed_settings_are_named_and_the_run_untouched(command, begun, setting, capsys):
    before = run_files.contents(begun)
    assert main([*command, "--set", setting]) == 2
    assert f"other settings: {setting.partition('=')[0]} (" in capsys.readouterr().err
    assert run_files.contents(begun) == before


def test_a_finished_run_prints_its_scores_again_without_training(command, begun, capsys):
    before = run_files.contents(begun)
    assert main([*command, "--set", "train.max_steps=8"]) == 0
    printed = capsys.readouterr()
    assert "finished already" in printed.err
    assert "text_ppl" in printed.out
    assert run_files.outputs(begun)[0][0] in printed.out
    assert run_files.contents(begun) == before
