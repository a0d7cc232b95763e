"""A run outlives a change to the shipped config that it began from."""

import json
import shlex
import shutil

import pytest

from exrec_jax.__main__ import main
from exrec_jax.config import loading
from exrec_jax.runs.folder import RunFolder
from tests import run_files, tiny
from tests.release.conftest import STORED

pytestmark = pytest.mark.xdist_group("nrt")
ANOTHER_MODEL = {"model": {"name": "att2seq"}, "train": {"batch_size": 4}}


@pytest.fixture
def ship(tmp_path, monkeypatch):
    def shipping(name, settings):
        path = tiny.write_config(tmp_path.resolve() / f"{name}.py", settings)
        monkeypatch.setattr(loading, "shipped", lambda: {name: path})

    return shipping


@pytest.mark.parametrize("extended", [False, True])
def test_the_same_command_goes_on_with_the_stored_settings(extended, ship, tiny_corpus, tmp_path, capsys):
    run, mine = tmp_path / "run", tiny.write_config(tmp_path / "mine.py", {"extends": "small"})
    command = ["train", f"--config={mine if extended else 'small'}", f"--data={tiny_corpus}", f"--workdir={run}"]
    ship("small", tiny.settings("nrt"))
    assert main([*command, "--set", "train.max_steps=2"]) == 0
    assert main([*command, "--set", "train.max_steps=2"]) == 0
    assert "has changed" not in capsys.readouterr().err

    ship("small", ANOTHER_MODEL)
    assert main([*command, "--set", "train.max_steps=2"]) == 0
    message = capsys.readouterr().err
    assert "shipped config small has changed" in message and "finished already" in message
    assert main([*command, "--set", "train.max_steps=3"]) == 0
    assert (run_files.config(run)["model"]["name"], run_files.manifest(run)["resumed_from_step"]) == ("nrt", 2)
    assert main([*command, "--set", "model.width=32"]) == 2
    assert "other settings: model.width" in capsys.readouterr().err
    assert main([word for word in command if not word.startswith("--data")]) == 2
    assert "different corpus" in capsys.readouterr().err


def test_a_run_of_format_1_is_reported_finished_and_is_left_as_it_was(ship, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    command = shlex.split(json.loads((STORED / "answers.json").read_text())["runs"]["cvae"]["command"])
    ship("small_cvae", ANOTHER_MODEL)
    assert main(command) == 0
    message = capsys.readouterr().err
    assert "shipped config small_cvae has changed" in message and "finished already" in message
    assert run_files.contents(tmp_path / "stored/cvae") == run_files.contents(STORED / "cvae")
    assert main([*command, "seed=3"]) == 2


def test_a_run_of_format_1_has_an_id_that_survives_copying_and_new_settings(tmp_path):
    ids = {name: RunFolder(STORED / name).manifest()["id"] for name in ("cvae", "diffusion", "grounded")}
    assert len(set(ids.values())) == 3
    copy = RunFolder(shutil.copytree(STORED / "cvae", tmp_path / "moved"))
    copy.write_config(loading.changed(copy.config(), {"train.max_steps": 99}))
    assert (copy.manifest()["id"], copy.manifest()["format_version"]) == (ids["cvae"], 1)
