import subprocess
import sys

import pytest

from exrec_jax.__main__ import VERBS


@pytest.mark.parametrize("verb", VERBS)
def test_help_shows_an_example_without_importing_jax(verb):
    command = [sys.executable, "-X", "importtime", "-m", f"exrec_jax.{verb}", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert f"example:\n  exrec {verb} " in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"jax", "flax", "transformers", "datasets"}
