import pathlib
import shutil
import subprocess

import pytest


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck on PATH: apt-get install shellcheck")
def test_the_scripts_pass_shellcheck():
    root = pathlib.Path(__file__).parents[2]
    result = subprocess.run(["shellcheck", "-x", *root.glob("launch/*.sh")], cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
