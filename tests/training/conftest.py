import shutil

import pytest

import exrec_jax
from tests import tiny


@pytest.fixture(scope="session")
def settings():
    """The cheapest model to compile, for three epochs of six steps."""
    chosen = tiny.settings("nrt")
    chosen["train"]["max_steps"] = 18
    return chosen


@pytest.fixture(scope="session")
def undisturbed(settings, tiny_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed") / "run"
    exrec_jax.train_model(settings, data=tiny_corpus, workdir=folder)
    return folder


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def begun(tiny_runs, run):
    """Fills `run` with the first eight steps, and so with checkpoints 6 and 8."""
    return shutil.copytree(tiny_runs("nrt"), run)


@pytest.fixture
def command(settings, tiny_corpus, run, tmp_path):
    config = tiny.write_config(tmp_path / "tiny.py", settings)
    return ["train", "--config", str(config), "--data", str(tiny_corpus), "--workdir", str(run)]
