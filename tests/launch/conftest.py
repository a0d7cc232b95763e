import json
import os
import pathlib
import shlex
import subprocess
import sys

import pytest

HERE = pathlib.Path(__file__).parent
LAUNCH = HERE.parents[1] / "launch"


class Stage:
    """A folder in which the scripts find stand-ins before any real program."""

    def __init__(self, folder):
        self.folder, programs = folder, folder / "bin"
        programs.mkdir()
        (programs / "gcloud").write_text(f"#!{sys.executable} -S\n" + (HERE / "stand_ins.py").read_text())
        (programs / "gcloud").chmod(0o755)
        for name in ("ssh-agent", "ssh-add", "sbatch", "srun", "squeue", "scontrol", "python3", "sleep"):
            (programs / name).symlink_to("gcloud")
        self.env = {"PATH": f"{programs}{os.pathsep}{os.defpath}", "HOME": str(folder), "STAGE": str(folder)}

    def start(self, script, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([LAUNCH / script, *arguments], cwd=self.folder, env=self.env, text=True, **pipes)

    def run(self, script, *arguments, status=0):
        process = self.start(script, *arguments)
        out, errors = process.communicate(timeout=300)
        assert process.returncode == status, errors
        return out, errors

    def dry_run(self, script, *arguments):
        out, _ = self.run(script, "--dry-run", *arguments)
        assert not (self.folder / "calls").exists()
        return shlex.split(out)

    def script(self, **scripts):
        """Sets what the stand-ins will answer, word by word, and forgets calls. A list has a script for each worker."""
        (self.folder / "calls").unlink(missing_ok=True)
        for name, script in scripts.items():
            files = (
                {f"{name} {n}": text for n, text in enumerate(script)} if isinstance(script, list) else {name: script}
            )
            for file, text in files.items():
                (self.folder / file).write_text(text)

    def calls(self, name):
        calls = map(json.loads, (self.folder / "calls").read_text().splitlines())
        return [call[1:] for call in calls if call[0] == name]


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path)


@pytest.fixture
def awkward_flags():
    data = 'gs://b/Ann\'s "best" reviews & more; $(touch touched) `x` \\ * ~ é\n.csv'
    return ["--config", "small_diffusion", "--workdir", "gs://b/my run", "--data", data, "--set", "name=", ""]
