"""Programs written against release 0.1.0, run on what it stored. They use only what is public."""

import json
import pathlib
import re
import shlex
import shutil

import pytest

from exrec_jax.__main__ import main

STORED = pathlib.Path(__file__).parent / "stored"


@pytest.fixture(scope="session")
def recorded():
    answers = json.loads((STORED / "answers.json").read_text())
    grounded = answers["runs"]["grounded"]
    grounded["command"] = re.sub(r"model\.\S+ ", "", grounded["command"])  # The changelog's upgrade step.
    return answers


@pytest.fixture(scope="session")
def interface():
    return json.loads((STORED / "interface.json").read_text())


@pytest.fixture(scope="module")
def shared_copy(tmp_path_factory):
    """A copy of the stored reviews, corpus and runs, for tests that only read."""
    return shutil.copytree(STORED, tmp_path_factory.mktemp("release") / "stored")


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Works in a fresh copy, where the recorded commands find their relative paths."""
    folder = shutil.copytree(STORED, tmp_path / "stored")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def exrec(here, capsys):
    """Runs a command line that must succeed, and returns its standard output."""

    def run(command):
        capsys.readouterr()
        status = main(shlex.split(command))
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return printed.out

    return run
