"""Runs `exrec` in real processes on CPU devices. They are forked from one that has done the slow imports."""

import atexit
import concurrent.futures
import gc
import multiprocessing
import os
import pathlib
import sys
import tempfile

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["exrec_jax.jobs.training", "exrec_jax.models.cvae", "pytest"])
PATIENCE_SECONDS = 600


def _main(arguments, output, devices, variables, before):
    with open(output, "ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    gc.disable()
    os.environ.update(variables, JAX_PLATFORMS="cpu")
    from exrec_jax.__main__ import main

    _use_cpus(devices)
    if before is not None:
        before()
    status = main(arguments)
    # A forked process skips these, and JAX takes leave of the other hosts in one.
    atexit._run_exitfuncs()
    sys.exit(status)


class Command:
    """`before` is called in the new process, so it must be picklable. Leaving the `with` block ends the process."""

    def __init__(self, *arguments, devices=1, variables=None, before=None):
        self._folder = tempfile.TemporaryDirectory()
        self._output = pathlib.Path(self._folder.name) / "output"
        settings = (list(map(str, arguments)), self._output, devices, variables or {}, before)
        self.process = _CONTEXT.Process(target=_main, args=settings)
        self.process.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.join()
        self._folder.cleanup()

    def finish(self):
        """Returns the exit status, which is negative for a signal, and all that was printed."""
        self.process.join(PATIENCE_SECONDS)
        return self.process.exitcode, self._output.read_text()


def _use_cpus(devices):
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", devices)


def worker(devices):
    """Returns an executor whose one process has that many devices."""
    return concurrent.futures.ProcessPoolExecutor(1, _CONTEXT, _use_cpus, (devices,))


def exrec(*arguments, **options):
    with Command(*arguments, **options) as command:
        return command.finish()
