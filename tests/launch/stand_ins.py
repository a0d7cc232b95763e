"""Plays gcloud, Slurm's commands, Python's installers and exrec, by the name that it is called under.

Calls are recorded in $STAGE/calls. Commands for workers and tasks really run, so their quoting meets a real shell.
"""

import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys

STAGE = pathlib.Path(os.environ["STAGE"])
WORKERS = [STAGE / "worker 0", STAGE / "worker 1"]


def option(arguments, name):
    return next(word.partition("=")[2] for word in arguments if word.startswith(f"{name}="))


def next_in(name, default):
    """Takes the first line of a script that the test wrote."""
    file = STAGE / name
    first, *rest = (file.read_text().split() if file.exists() else []) or [default]
    file.write_text("\n".join(rest))
    return first


def on_each(commands):
    statuses = [subprocess.call(command, **options) for command, options in commands]
    return next(filter(None, statuses), 0)


def gcloud(arguments):
    match arguments[2:4]:
        case ["queued-resources", "create"]:
            for worker in WORKERS:
                worker.mkdir()
        case ["queued-resources", "describe"]:
            if (state := next_in("states", "ACTIVE")) == "error":
                return 1
            print(state)
        case ["queued-resources", "delete"]:
            for worker in WORKERS:
                shutil.rmtree(worker)
        case ["tpu-vm", "scp"]:
            for worker in WORKERS:
                shutil.copy(arguments[4], worker / arguments[5].partition(":")[2])
        case ["tpu-vm", "ssh"]:
            command = ["sh", "-c", option(arguments, "--command")]
            return on_each((command, {"cwd": home, "env": {**os.environ, "HOME": str(home)}}) for home in WORKERS)
    return 0


def python(arguments):
    if "venv" in arguments[:3]:
        folder = pathlib.Path(arguments[-1], "bin")
        folder.mkdir(parents=True)
        for name in ("python", "exrec"):
            (folder / name).symlink_to(STAGE / "bin" / "gcloud")
    return 0


def sbatch(arguments):
    tasks = int(option(arguments, "--nodes")) * int(option(arguments, "--ntasks-per-node"))
    script, *rest = arguments[next(n for n, word in enumerate(arguments) if not word.startswith("-")) :]
    # Slurm runs a copy, so a job cannot find its neighbours by its own path.
    copy = shutil.copy(script, STAGE / "spooled")
    return subprocess.call([copy, *rest], env={**os.environ, "SLURM_JOB_ID": "77", "SLURM_NTASKS": str(tasks)})


def srun(arguments):
    if (STAGE / "cancelled").exists():
        os.kill(os.getppid(), signal.SIGTERM)
    command = arguments[next(n for n, word in enumerate(arguments) if not word.startswith("-")) :]
    return on_each([(command, {})] * int(os.environ["SLURM_NTASKS"]))


def exrec(arguments):
    if (status := next_in("statuses", "0")) != "wait":
        return int(status)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    print("training", flush=True)
    return 143 if signal.sigtimedwait([signal.SIGTERM], 120) else 1


if __name__ == "__main__":
    name = os.path.basename(sys.argv[0])
    with open(STAGE / "calls", "a") as calls:
        calls.write(json.dumps([name, *sys.argv[1:]]) + "\n")
    roles = {"gcloud": gcloud, "python3": python, "sbatch": sbatch, "srun": srun, "exrec": exrec}
    sys.exit(roles.get(name, lambda arguments: 0)(sys.argv[1:]))
