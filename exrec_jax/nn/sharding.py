"""Devices and hosts: one mesh axis, over which batches and, by config, parameters are split."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from exrec_jax.system.errors import InputError

AXIS = "data"
_TEXTS_IN_AN_EXCHANGE = 16_384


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
    """Waits for every process, and tells each whether any raised the flag."""
    return flag if jax.process_count() == 1 else bool(multihost_utils.process_allgather(np.asarray(flag)).any())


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
