"""Runs a sweep's trainings, each in a process of its own so that memory and compiled code do not pile up."""

import collections
import contextlib
import logging
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from typing import IO

from exrec_jax.jobs.sweep import Job
from exrec_jax.system.errors import InputError, TrainingError
from exrec_jax.text.words import printable

_TRAINER = (
    "import sys, exrec_jax.{0}, exrec_jax.training.interruption as interruption;"
    "interruption.stop_with_parent(); sys.exit(exrec_jax.{0}.main())"
)
TRAIN_COMMAND = (sys.executable, "-c", _TRAINER.format("train"))
TRIAL_COMMAND = (sys.executable, "-c", _TRAINER.format("jobs.trial"))
_BAD_INPUT = 2
_LINES_SHOWN = 20
_log = logging.getLogger(__name__)


def run_jobs(jobs: Sequence[Job], at_once: int, trainer: Sequence[str] | None = None) -> None:
    """Trains `jobs`. Bad input stops the sweep; after any other failure the remaining runs still train."""
    waiting = collections.deque(jobs)
    running: dict[subprocess.Popen[bytes], tuple[Job, IO[bytes] | None]] = {}
    output: IO[bytes] | None
    failed = []
    with contextlib.ExitStack() as stack:
        stack.enter_context(_terminate_as_interrupt())
        stack.callback(_stop, running)
        while waiting or running:
            while waiting and len(running) < at_once:
                job = waiting.popleft()
                _log.info("[%d/%d] %s", len(jobs) - len(waiting), len(jobs), printable(job.workdir.name))
                # Several progress bars on one terminal are unreadable, so only a failure's output is shown then.
                output = stack.enter_context(tempfile.TemporaryFile()) if at_once > 1 else None
                command = [*(trainer or TRAIN_COMMAND), *job.arguments]
                process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=output)
                running[process] = job, output
            time.sleep(0.05)
            for process in [process for process in running if process.poll() is not None]:
                job, output = running.pop(process)
                process.communicate()
                if process.returncode == 0:
                    continue
                if output is not None:
                    output.seek(0)
                    _log.error("%s", b"\n".join(output.read().splitlines()[-_LINES_SHOWN:]).decode(errors="replace"))
                if process.returncode == _BAD_INPUT:
                    raise InputError(f"{job.workdir} cannot train, for the reason above. Finished runs are kept.")
                failed.append(f"{job.workdir} (exit status {process.returncode})")
    if failed:
        raise TrainingError(
            f"{len(failed)} of {len(jobs)} runs failed, for the reasons above: {', '.join(failed)}. "
            "The same command tries them again; the others are kept."
        )


def _stop(processes: Collection[subprocess.Popen[bytes]]) -> None:
    """SIGTERM lets each trainer save a checkpoint before it exits."""
    for process in processes:
        process.terminate()
    for process in processes:
        process.wait()
        process.communicate()


@contextlib.contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """Without this, a scheduler's SIGTERM would end the sweep and leave its trainers running."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
