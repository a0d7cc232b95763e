"""Runs `exrec` in real processes on CPU devices. They are forked from one that has done the slow imports."""

import atexit
import concurrent.futures
import gc
import multiprocessing
import os
import pathlib
import socket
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


def two_hosts():
    """Returns the variables that make each of two processes on loopback join the other."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        job = {"EXREC_COORDINATOR": f"127.0.0.1:{listener.getsockname()[1]}", "EXREC_PROCESS_COUNT": "2"}
    return [{**job, "EXREC_PROCESS_ID": number} for number in "01"]


def cache_hits():
    """Compiles one program for all the job's devices twice. Returns the second time's hits in the cache.

    A CPU's topology, which is a part of the key, differs from host to host. Here it counts by the kinds of its devices.
    """
    import jax
    import numpy as np
    from jax._src import cache_key

    from exrec_jax.nn import sharding

    def doubled(x):
        return 2 * x.sum()

    cache_key._hash_accelerator_config = cache_key._hash_devices
    rows, events = sharding.put_batch(np.ones(jax.local_device_count()), sharding.make_mesh()), []
    jax.jit(doubled)(rows)
    sharding.wait_for_hosts()
    jax.clear_caches()
    jax.monitoring.register_event_listener(lambda event, **details: events.append(event))
    assert float(jax.jit(doubled)(rows)) == 2 * jax.device_count()
    return events.count("/jax/compilation_cache/cache_hits")
