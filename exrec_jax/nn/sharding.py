"""Devices and hosts: starting JAX, keeping a job's processes in step, and the one mesh axis that splits arrays."""

import contextlib
import functools
import itertools
import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import distributed
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from exrec_jax.system import machine
from exrec_jax.system.errors import InputError, TrainingError

AXIS = "data"
_TEXTS_IN_AN_EXCHANGE = 16_384
_FAILED = "failed"
_meetings = itertools.count()
_log = logging.getLogger(__name__)


class HostFailed(TrainingError):
    """Another process of the job has stopped with an error."""


def start_jax(compiled: os.PathLike[str] | None = None) -> None:
    """Readies this process's devices and the cache of compiled programs, or says why they cannot be had."""
    # JAX would take three quarters of each GPU at once, and leave too little for a second server, trial or update.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if jax.config.values["jax_platforms"] == "cuda" and not machine.has_nvidia_gpu():
        raise InputError(
            "JAX_PLATFORMS=cuda asks for an NVIDIA GPU, and this process sees none. Run where `nvidia-smi` lists one, "
            "or unset JAX_PLATFORMS to use the CPU."
        )
    try:
        platform = jax.default_backend()
    except RuntimeError as error:
        raise InputError(
            f"JAX cannot start: {' '.join(str(error).split())}. Install the accelerator's plugin, with "
            "`pip install 'exrec_jax[cuda]'` or `pip install 'exrec_jax[tpu]'`, or set JAX_PLATFORMS=cpu."
        ) from error
    if platform == "cpu" and machine.has_nvidia_gpu():
        _warn_of_idle_gpu()
    _use_compilation_cache(compiled)


def _use_compilation_cache(common: os.PathLike[str] | None = None) -> None:
    """Keeps compiled programs between processes, unless the user has chosen a place for them.

    JAX lets every process of a job read the cache, and only the first write to it. So several hosts keep it in
    `common`, a folder that they all reach, or else do without.
    """
    several = jax.distributed.is_initialized() and jax.process_count() > 1
    if jax.config.values["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError):
            bucket = machine.cache_bucket()
            folder = f"{bucket}/compiled" if bucket else common if several else machine.cache_folder("compiled")
            jax.config.update("jax_compilation_cache_dir", folder and os.fspath(folder))
    # XLA keeps a GPU's tuning results under the same path, which it opens as a local one. That path is also a part of
    # each program's key, and hosts may mount a folder at different ones.
    if several or "://" in (jax.config.values["jax_compilation_cache_dir"] or ""):
        jax.config.update("jax_persistent_cache_enable_xla_caches", "none")


@functools.cache
def _warn_of_idle_gpu() -> None:
    cure = "run `pip install 'exrec_jax[cuda]'`, and check CUDA_VISIBLE_DEVICES"
    chosen = jax.config.values["jax_platforms"]
    _log.warning(
        "Warning: this machine has a GPU, but JAX is using the CPU. To use the GPU, %s.",
        f"unset JAX_PLATFORMS, which is {chosen!r}" if chosen else cure,
    )


@contextlib.contextmanager
def jax_job(multihost: bool, compiled: os.PathLike[str] | None = None) -> Iterator[None]:
    """Starts JAX for a job that may span hosts, which all leave the block together.

    A host that left early would wait in JAX's shutdown, which aborts the job after 300 seconds. One that fails does
    leave at once: that stops the others where they next wait for it, or by that abort if they are in a collective.
    """
    join_hosts(multihost)
    start_jax(compiled)
    try:
        yield
    except BaseException as error:
        if jax.process_count() > 1 and not isinstance(error, HostFailed):
            _tell_hosts(_FAILED)
        raise
    wait_for_hosts()


def join_hosts(detect: bool) -> None:
    """Joins this job's other processes: those that the EXREC_* variables name, or those of a TPU slice or Slurm."""
    coordinator = os.environ.get("EXREC_COORDINATOR")
    if jax.distributed.is_initialized() or not (coordinator or detect):
        return
    # That service would catch SIGTERM for a trainer to ask about, so until the first step none would end the process.
    jax.config.update("jax_enable_preemption_service", False)
    if not coordinator:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise InputError(
                f"sharding.multihost is on, but this is no TPU slice or Slurm job ({error}). Turn it off, or set "
                "EXREC_COORDINATOR, EXREC_PROCESS_COUNT and EXREC_PROCESS_ID."
            ) from error
        return
    try:
        count, number = int(os.environ["EXREC_PROCESS_COUNT"]), int(os.environ["EXREC_PROCESS_ID"])
    except (KeyError, ValueError) as error:
        raise InputError(
            "EXREC_COORDINATOR needs whole numbers in EXREC_PROCESS_COUNT and EXREC_PROCESS_ID."
        ) from error
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.distributed.initialize(
        coordinator, count, number, cluster_detection_method="deactivate", coordinator_bind_address=coordinator
    )


def is_lead() -> bool:
    """Whether this is the process that writes the run's small files and prints."""
    return jax.process_index() == 0


def on_any_host(flag: bool) -> bool:
    """Waits for every process, however long that takes, and tells each whether any raised the flag."""
    if jax.process_count() == 1:
        return flag
    meeting, pause = _tell_hosts(str(bool(flag))), 0.001
    while True:
        answers = dict(_store().key_value_dir_get(f"exrec/{meeting}/"))
        if failed := [key.rpartition("/")[2] for key, answer in answers.items() if answer == _FAILED]:
            raise HostFailed(f"Process {failed[0]} of this job has stopped; its message says why.")
        if len(answers) == jax.process_count():
            break
        time.sleep(pause := min(1.2 * pause, 0.2))
    if is_lead():  # All have come to this meeting, so none is still reading the one before.
        _store().key_value_delete(f"exrec/{meeting - 1}/")
    return str(True) in answers.values()


def _tell_hosts(answer: str) -> int:
    """Posts this process's answer for the hosts' next meeting, and returns that meeting's number."""
    meeting = next(_meetings)
    _store().key_value_set(f"exrec/{meeting}/{jax.process_index()}", answer)
    return meeting


def _store() -> Any:
    """Returns the coordinator's key-value store, which Orbax uses too. A collective would time out, or hang."""
    return distributed.global_state.client


def wait_for_hosts() -> None:
    on_any_host(False)


def embed_in_shares(embed: Callable[[Sequence[str]], np.ndarray], texts: Sequence[str]) -> np.ndarray:
    """Returns `embed(texts)`, of which this process computes only its share. Every process must call it alike."""
    hosts, me = jax.process_count(), jax.process_index()
    if hosts == 1 or not texts:
        return embed(texts)

    def exchanged(part: Sequence[str]) -> np.ndarray:
        share = -(-len(part) // hosts)
        own = embed(part[me * share : (me + 1) * share])
        shares, owners = multihost_utils.process_allgather((np.pad(own, ((0, share - len(own)), (0, 0))), np.int32(me)))
        return np.concatenate(shares[np.argsort(owners)])[: len(part)]

    # The vectors pass through the devices, and no host should wait long enough for a collective to time out.
    starts = range(0, len(texts), _TEXTS_IN_AN_EXCHANGE)
    return np.concatenate([exchanged(texts[start : start + _TEXTS_IN_AN_EXCHANGE]) for start in starts])


def host_device() -> Any:
    """Returns this process's CPU, or its first accelerator if JAX_PLATFORMS leaves the CPU out."""
    return jax.local_devices(backend="cpu" if "cpu" in (jax.config.values["jax_platforms"] or "cpu") else None)[0]


def make_mesh(devices: Sequence[Any] | None = None) -> Mesh:
    # `jax.make_mesh` would give explicit axes, under which a plain gather does not compile.
    return Mesh(np.array(jax.devices() if devices is None else devices), (AXIS,))


def replicated(mesh: Any) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def split_along(mesh: Any, axis: int) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, AXIS))


def state_shardings(state: Any, mesh: Any, fully: bool) -> Any:
    """Replicates every array, or splits each matrix along its first axis that the devices divide evenly."""

    def choose(leaf: Any) -> NamedSharding:
        even = [axis for axis, size in enumerate(leaf.shape) if size % mesh.size == 0]
        return split_along(mesh, even[0]) if fully and even and leaf.ndim > 1 else replicated(mesh)

    return jax.tree.map(choose, state)


def with_shardings(shapes: Any, shardings: Any) -> Any:
    return jax.tree.map(lambda x, s: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=s), shapes, shardings)


def put(tree: Any, shardings: Any) -> Any:
    """Places arrays that every host holds whole, without the traffic by which `device_put` compares the copies."""
    return jax.tree.map(
        lambda x, s: jax.make_array_from_callback(np.shape(x), s, np.asarray(x).__getitem__), tree, shardings
    )


def own_rows(rows: np.ndarray, mesh: Mesh) -> np.ndarray:
    """Returns the part of a global batch, along its last axis, that lies on this host's devices."""
    mine = [device.process_index == jax.process_index() for device in mesh.devices.flat]
    return rows[..., np.repeat(mine, rows.shape[-1] // mesh.size)]


def put_batch(local: Any, mesh: Mesh, axis: int = 0) -> Any:
    """Assembles a global batch from each host's `own_rows`."""
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(split_along(mesh, axis), x), local)


def keep_pace(result: Any, mesh: Mesh) -> None:
    """Waits for a step on several CPU devices, whose collectives can deadlock when steps queue up behind them."""
    if mesh.size > 1 and jax.default_backend() == "cpu":
        jax.block_until_ready(result)
