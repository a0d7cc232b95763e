"""What the same command does to a run that is unfinished, finished, damaged or no longer the same."""

import shutil

import jax
import orbax.checkpoint as ocp
import pyarrow as pa
import pytest

from exrec_jax.__main__ import main
from exrec_jax.data.corpus.format import Corpus, write_corpus
from exrec_jax.training.progress import Checkpointer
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


def garble_records(folder):
    for name in ("_CHECKPOINT_METADATA", "arrays/_METADATA"):
        (folder / name).write_text("{")


@pytest.mark.parametrize("damage", [flip_bits, lose_notes, garble_records])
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
    assert run_files.predictions(begun)[0]["display"] in printed.out
    assert run_files.contents(begun) == before


@pytest.mark.parametrize("setting", ["train.learning_rate=0.5", "train.max_steps=4", "train.max_epochs=500"])
def test_a_change_that_trains_nothing_is_named_and_not_recorded(command, begun, setting, capsys):
    before = run_files.contents(begun)
    assert main([*command, "--set", "train.max_steps=8", setting]) == 0
    assert f"no effect and are not recorded: {setting.partition('=')[0]} (" in capsys.readouterr().err
    assert run_files.contents(begun) == before


def test_a_rate_is_recorded_once_it_has_shaped_a_checkpoint_and_the_earlier_one_is_kept(command, begun):
    config, identity = (begun / "config.json").read_bytes(), run_files.manifest(begun)["id"]
    assert main([*command, "--set", "train.learning_rate=1e37"]) == 1
    assert (begun / "config.json").read_bytes() == config
    assert main([*command, "--set", "train.learning_rate=0.01", "train.max_steps=9"]) == 0
    assert run_files.config(begun)["train"]["learning_rate"] == 0.01
    manifest = run_files.manifest(begun)
    assert manifest["earlier_settings"] == [{"until_step": 8, "train.max_steps": 8, "train.learning_rate": 0.02}]
    assert manifest["id"] == identity


@pytest.mark.parametrize("extended", [False, True])
def test_weights_whose_checkpoints_are_gone_are_never_trained_over(command, begun, extended, monkeypatch, capsys):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    if extended:
        with monkeypatch.context() as patch:
            patch.setattr(Checkpointer, "checkpoint", interrupt)
            assert main(command) == 130
    copy = shutil.move(begun / "checkpoints", begun.parent / "copy")
    before = run_files.contents(begun)
    assert main(command) == 2
    assert "checkpoints are gone" in capsys.readouterr().err
    assert run_files.contents(begun) == before
    assert main(["evaluate", str(begun)]) == 0
    shutil.move(copy, begun / "checkpoints")
    assert main([*command, "--set", "train.max_steps=9"]) == 0


def test_a_finished_run_is_scored_with_other_settings_without_its_checkpoints(command, begun):
    shutil.rmtree(begun / "checkpoints")
    assert main([*command, "--set", "train.max_steps=8", "eval.protocol=standard"]) == 0
    assert run_files.scores(begun)["protocol"] == run_files.config(begun)["eval"]["protocol"] == "standard"


def wrapped(error):
    outer = Exception("Encountered error while reading array index")
    outer.__cause__ = error
    return outer


@pytest.mark.parametrize(
    ("error", "cure"),
    [
        (MemoryError(), "Memory ran out"),
        (wrapped(jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")), "Memory ran out"),
        (wrapped(ValueError("UNAVAILABLE: the bucket did not answer")), "can be read"),
        (PermissionError(13, "Permission denied"), "can be read"),
    ],
)
def test_a_failure_to_restore_is_not_taken_for_damage(command, begun, error, cure, monkeypatch, capsys):
    def fail(*arguments, **options):
        raise error

    before = run_files.contents(begun / "checkpoints")
    monkeypatch.setattr(ocp.Checkpointer, "restore", fail)
    for arguments in (command, ["evaluate", str(begun)]):
        assert main(arguments) == 1
        message = capsys.readouterr().err
        assert cure in message and "damaged" not in message
    assert run_files.contents(begun / "checkpoints") == before


def test_what_a_kill_left_of_an_old_checkpoint_is_cleared(command, begun):
    shutil.copytree(begun / "checkpoints/6", begun / "checkpoints/4", ignore=shutil.ignore_patterns("notes", "_*"))
    assert main([*command, "--set", "train.max_steps=9"]) == 0
    assert run_files.checkpoints(begun) == [8, 9]
