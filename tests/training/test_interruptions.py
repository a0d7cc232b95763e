"""Training in a process that is killed, told to stop, or out of disk."""

import functools
import itertools
import os
import random
import resource
import signal
import sys
import time

import jax
import psutil
import pytest

from exrec_jax.__main__ import main
from tests import run_files
from tests.processes import Command, exrec

pytestmark = pytest.mark.xdist_group("nrt")


def spare_the_caches():
    """A process that cannot finish its writes must not leave half a file where other tests read."""
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 1e9)
    sys.dont_write_bytecode = True


def signal_at(number, place, count):
    """Signals this process just before its `count`th change to a file whose path holds `place`."""
    spare_the_caches()
    changes = itertools.count(1)

    def watch(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        changing = writes or event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "shutil.rmtree")
        if changing and place in str(arguments[0]) and next(changes) == count:
            os.kill(os.getpid(), number)

    sys.addaudithook(watch)


def limit_files(size):
    spare_the_caches()
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def resume(command):
    """Stays on the CPU, and if possible in this process, which has traced the model already."""
    return main(command) if jax.default_backend() == "cpu" else exrec(*command)[0]


def test_a_run_killed_at_random_moments_ends_like_an_undisturbed_one(command, run, undisturbed):
    moments = [
        ("/new/", 1, 3),
        ("/checkpoints/6.", 2, 6),
        ("/best/12.", 2, 6),
        ("/checkpoints/4", 1, 1),
        ("/eval/test/", 1, 4),
    ]
    seeded, caught_saving = random.Random(0), 0
    for place, first, last in moments:
        kill = functools.partial(signal_at, signal.SIGKILL, place, seeded.randint(first, last))
        status, output = exrec(*command, before=kill)
        assert status == -signal.SIGKILL, f"{place}: {output}"
        assert "damaged" not in output
        caught_saving += any(run.glob("*/*.orbax-checkpoint-tmp*"))
    assert caught_saving >= 2
    assert resume(command) == 0
    assert_ends_like(run, undisturbed)
    assert not any(run.glob("*/*.orbax-checkpoint-tmp*"))


def assert_ends_like(run, reference):
    assert run_files.manifest(run)["status"] == "complete"
    assert run_files.predictions(run) == run_files.predictions(reference)
    assert run_files.log(run) == run_files.log(reference)


@pytest.fixture(scope="module")
def undisturbed(undisturbed, settings, on_one_cpu):
    return on_one_cpu(settings, undisturbed)


def test_a_trainer_keeps_others_out_until_sigterm_makes_it_save_and_exit(command, run, undisturbed, capsys):
    with Command(*command, before=functools.partial(signal_at, signal.SIGSTOP, "/metrics.jsonl", 4)) as first:
        while psutil.Process(first.process.pid).status() != psutil.STATUS_STOPPED:
            time.sleep(0.05)
        before = run_files.contents(run)
        assert main(command) == 2
        assert "Another trainer" in capsys.readouterr().err
        assert run_files.contents(run) == before
        os.kill(first.process.pid, signal.SIGTERM)
        os.kill(first.process.pid, signal.SIGCONT)
        status, output = first.finish()
    assert (status, run_files.manifest(run)["status"]) == (128 + signal.SIGTERM, "interrupted")
    step = run_files.log(run)[-1]["step"]
    assert run_files.checkpoints(run)[-1] == step < 18
    assert f"after saving step {step}" in output
    assert resume(command) == 0
    assert run_files.manifest(run)["resumed_from_step"] == step
    assert_ends_like(run, undisturbed)


@pytest.mark.parametrize(
    ("size", "settings_then"),
    [(16_000, ["train.checkpoint_every_steps=3"]), (3_500, ["train.tensorboard=true"]), (1_000, [])],
    ids=["checkpoint and best weights", "log", "manifest"],
)
def test_a_full_disk_loses_no_earlier_checkpoint(command, begun, size, settings_then):
    before, best = run_files.contents(begun / "checkpoints"), run_files.manifest(begun)["best_step"]
    flags = [f"--set={setting}" for setting in settings_then]
    status, output = exrec(*command, *flags, before=functools.partial(limit_files, size))
    assert status == 1, output
    assert "If the disk is full" in output
    assert "Traceback" not in output
    assert run_files.checkpoints(begun) == [6, 8]
    assert before.items() <= run_files.contents(begun / "checkpoints").items()
    assert run_files.manifest(begun)["best_step"] == best
    assert (begun / "best" / str(best)).is_dir()
    assert main([*command, "--set", "train.max_steps=9"]) == 0
    assert run_files.manifest(begun)["resumed_from_step"] == 8
