"""Plays gcloud, ssh's agent, Slurm's commands, Python's installers and exrec, by the name that it is called under.

Calls are recorded in $STAGE/calls. Commands for workers and tasks really run, so their quoting meets a real shell.
gcloud follows the source of its release 588 (command_lib/compute/tpus/tpu_vm/ssh.py), and Slurm follows 22.05.
"""

import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import threading

STAGE = pathlib.Path(os.environ["STAGE"])
WORKERS = [STAGE / "worker 0", STAGE / "worker 1"]
KEY = STAGE / ".ssh" / "google_compute_engine"


def option(arguments, name):
    return next(word.partition("=")[2] for word in arguments if word.startswith(f"{name}="))


def operands(arguments):
    return arguments[next(n for n, word in enumerate(arguments) if not word.startswith("-")) :]


def next_in(name, default):
    """Takes the first word of a script that the test wrote."""
    file = STAGE / name
    first, *rest = (file.read_text().split() if file.exists() else []) or [default]
    file.write_text("\n".join(rest))
    return first


def install(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(STAGE / "bin" / "gcloud")


def agent_has_key():
    agent = pathlib.Path(os.environ.get("SSH_AUTH_SOCK", STAGE / "no agent"))
    return agent.exists() and str(KEY) in agent.read_text()


def ssh_agent(arguments):
    if arguments == ["-s"]:
        (STAGE / "own agent").write_text("")
        print(f"export SSH_AUTH_SOCK='{STAGE}/own agent'; echo Agent pid 1;")


def ssh_add(arguments):
    if arguments[0] == "-T":
        return int(not agent_has_key())
    if "SSH_AUTH_SOCK" not in os.environ or not os.path.exists(arguments[0]):
        return 2
    pathlib.Path(os.environ["SSH_AUTH_SOCK"]).write_text(arguments[0])


def connect(number, command):
    """One ssh connection. One that drops does so after a line of output, and leaves the command running."""
    home = WORKERS[number]
    place = {"cwd": home, "env": {**os.environ, "HOME": str(home), "WORKER": str(number)}}
    if (link := next_in(f"links {number}", "holds")) == "refused":
        return 255
    if link == "drops":
        with (process := subprocess.Popen(["sh", "-c", command], stdout=subprocess.PIPE, **place)).stdout:
            os.write(1, process.stdout.readline())
        return 255
    status = subprocess.call(["sh", "-c", command], **place)
    return 255 if status < 0 or link == "drops-at-the-end" else status


def ssh(numbers, command):
    """Runs on the workers at once, tries each ten times while ssh gives 255, and returns the first failure."""
    statuses = dict.fromkeys(numbers, 255)

    def attempt(number):
        for _ in range(10):
            if statuses[number] == 255:
                statuses[number] = connect(number, command)

    threads = [threading.Thread(target=attempt, args=[number]) for number in numbers]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    return next(filter(None, statuses.values()), 0)


def tpu_vm(arguments):
    KEY.parent.mkdir(exist_ok=True)
    KEY.touch()
    numbers = range(len(WORKERS)) if option(arguments, "--worker") == "all" else [0]
    if len(numbers) > 1 and not agent_has_key():
        return "SSH Key is not present in the SSH agent."
    if arguments[0] == "ssh":
        return ssh(numbers, option(arguments, "--command"))
    for number in numbers:
        shutil.copy(arguments[1], WORKERS[number] / arguments[2].partition(":")[2])


def gcloud(arguments):
    match arguments[2:4]:
        case ["queued-resources", "create"]:
            for worker in WORKERS:
                worker.mkdir()
        case ["queued-resources", "describe"] if option(arguments, "--format") == "value(state.stateInitiator)":
            print(next_in("initiators", "SERVICE"))
        case ["queued-resources", "describe"]:
            if (state := next_in("states", "ACTIVE")) == "error":
                return 1
            print(state)
        case ["queued-resources", "delete"]:
            for worker in WORKERS:
                shutil.rmtree(worker)
        case ["tpu-vm", _]:
            return tpu_vm(arguments[3:])


def installer(arguments):
    """Python, and uv."""
    if "--user" in arguments:
        return "error: externally-managed-environment"
    if "--target" in arguments:
        install(pathlib.Path(arguments[arguments.index("--target") + 1], "bin", arguments[-1]))
    if "venv" in arguments[:2]:
        for name in ("python", "exrec"):
            install(pathlib.Path(arguments[-1], "bin", name))


def sbatch(arguments):
    tasks = int(option(arguments, "--nodes")) * int(option(arguments, "--ntasks-per-node"))
    script, *rest = operands(arguments)
    # Slurm runs a copy, so a job cannot find its neighbours by its own path.
    copy = shutil.copy(script, STAGE / "spooled")
    return subprocess.call([copy, *rest], env={**os.environ, "SLURM_JOB_ID": "77", "SLURM_NTASKS": str(tasks)})


def srun(arguments):
    """Plays a cluster that sets KillOnBadExit."""
    if next_in("signals", "none") == "TERM":
        os.kill(os.getppid(), signal.SIGTERM)
    statuses = []
    for _ in range(int(os.environ["SLURM_NTASKS"])):
        killed = any(statuses) and "--kill-on-bad-exit=0" not in arguments
        statuses.append(137 if killed else subprocess.call(operands(arguments)))
    return max(statuses)


def squeue(arguments):
    print(next_in("states", "RUNNING"))


def exrec(arguments):
    if (status := next_in(f"statuses {os.environ.get('WORKER', 0)}", "0")) != "wait":
        return int(status)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    os.write(1, b"training\n")
    return 143 if signal.sigtimedwait([signal.SIGTERM], 120) else 1


if __name__ == "__main__":
    name = os.path.basename(sys.argv[0])
    with open(STAGE / "calls", "a") as calls:
        calls.write(json.dumps([name, *sys.argv[1:]]) + "\n")
    roles = {
        role.__name__.replace("_", "-"): role for role in (gcloud, ssh_agent, ssh_add, sbatch, srun, squeue, exrec)
    }
    roles |= {"python3": installer, "uv": installer}
    sys.exit(roles.get(name, lambda arguments: 0)(sys.argv[1:]))
