"""Orbax, behind one module: folders of arrays, each named by its step and written whole or not at all."""

import contextlib
import functools
import json
import logging
import re
import sys
from collections.abc import Container, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
from etils import epath

from exrec_jax.nn import sharding
from exrec_jax.runs.folder import write_failure
from exrec_jax.system.errors import TrainingError, causes
from exrec_jax.system.storage import is_remote, unused

# What Orbax raises where a file is missing, or does not hold what it expects.
_OF_CONTENT = (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError, AssertionError)
# TensorStore raises every failure as a ValueError, and names its kind in the text.
_OF_ACCESS = re.compile(r"PERMISSION_DENIED|UNAUTHENTICATED|UNAVAILABLE|DEADLINE_EXCEEDED|CANCELLED|ABORTED|EMFILE")
_OUT_OF_MEMORY = re.compile(r"RESOURCE_EXHAUSTED|[Oo]ut of memory|Cannot allocate memory|bad_alloc")

# Each of Orbax's threads logs a failed write with its traceback. `CheckpointWriter` reports it once, with the cure.
logging.getLogger("absl").addFilter(lambda record: not (record.exc_info and "orbax" in record.pathname))


def _unless_a_late_callback(hook: Any, event: Any) -> None:
    """After one write has failed, TensorStore reports the others to an event loop that Orbax has closed."""
    if not (isinstance(event.exc_value, RuntimeError) and str(event.exc_value) == "Event loop is closed"):
        hook(event)


sys.unraisablehook = functools.partial(_unless_a_late_callback, sys.unraisablehook)


class DamagedError(Exception):
    """A stored step cannot be read, or does not hold what was written."""


@jax.jit
def _checksum(tree: Any) -> jax.Array:
    """Adds up every value's bits, modulo 2^32. Unlike a sum of floats, this is the same under any sharding."""
    sums = [leaf.view(f"uint{8 * leaf.dtype.itemsize}").sum(dtype=jnp.uint32) for leaf in jax.tree.leaves(tree)]
    return jnp.stack(sums).sum()


def _by_path(tree: Any) -> dict[str, Any]:
    """Names arrays by plain paths, so that a stored step does not depend on the classes that held them."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def stored_steps(folder: epath.Path) -> list[int]:
    """Returns the steps that were written to the end, the newest first."""
    named = [entry for entry in (folder.iterdir() if folder.is_dir() else ()) if entry.name.isdecimal()]
    # In a bucket a folder has its name from the start, and Orbax marks it when it is complete.
    whole = [entry for entry in named if not is_remote(entry) or (entry / "commit_success.txt").exists()]
    return sorted((int(entry.name) for entry in whole), reverse=True)


def read_notes(folder: epath.Path, step: int) -> dict[str, Any]:
    path = folder / str(step) / "notes" / "metadata"
    try:
        return {**json.loads(path.read_bytes())}
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError) as error:
        raise DamagedError(f"{path}: {error}") from error


def _restore_failure(path: epath.Path, error: Exception) -> Exception:
    """Only an error about what the files hold is damage. Any other would meet an older step too."""
    chain = list(causes(error))
    root, told = chain[-1], " ".join(map(str, chain))
    if isinstance(root, MemoryError) or _OUT_OF_MEMORY.search(told):
        cause = "Memory ran out. Free some, use a larger device, or spread it over several with sharding.mode=fsdp"
    elif isinstance(root, _OF_CONTENT) and not _OF_ACCESS.search(told):
        return DamagedError(f"{path}: {str(root)[:200]}")
    else:
        cause = "Check that its files can be read"
    return TrainingError(
        f"Could not load {path} ({type(root).__name__}: {str(root)[:200]}). It shows no damage, and is untouched. "
        f"{cause}; then run the same command again."
    )


def restore(folder: epath.Path, step: int, target: Any) -> Any:
    """Writes nothing. `target` gives shapes and shardings, which need not be those of the devices that saved."""
    wanted, path = _by_path(target), folder / str(step)
    try:
        with ocp.Checkpointer(ocp.CompositeCheckpointHandler()) as reader:
            parts = reader.restore(path, args=ocp.args.Composite(arrays=ocp.args.StandardRestore(wanted)))
        arrays = jax.tree.unflatten(jax.tree.structure(target), [parts["arrays"][name] for name in wanted])
        checksum = int(_checksum(arrays))
    except Exception as error:  # Orbax and TensorStore raise many types.
        raise _restore_failure(path, error) from error
    if checksum != read_notes(folder, step).get("checksum"):
        raise DamagedError(f"{path}: its values are not those that were written")
    return arrays


class CheckpointWriter:
    """Orbax's manager clears what a killed process left, and drops all but `keep` steps once a new one is whole."""

    def __init__(self, folder: epath.Path, keep: int | None) -> None:
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(keep),
            cleanup_tmp_directories=True,
            # Hosts meet at barriers that are named after the step, and two folders may be writing the same step.
            multiprocessing_options=ocp.options.MultiprocessingOptions(barrier_sync_key_prefix=folder.name),
        )
        # Compressing weights would save 8% of the room, and double the time that writing takes.
        handlers = {"arrays": ocp.PyTreeCheckpointHandler(use_compression=False), "notes": ocp.JsonCheckpointHandler()}
        self._folder = folder
        with self._writing():
            self._manager = ocp.CheckpointManager(folder, options=options, item_handlers=handlers)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Orbax hands on whatever its writing thread met.
            raise write_failure(self._folder, error) from error

    def save(self, step: int, arrays: Any, notes: dict[str, Any]) -> None:
        """Copies the arrays to the host and returns; the files are written meanwhile."""
        notes = {**notes, "checksum": int(_checksum(arrays))}
        parts = ocp.args.Composite(arrays=ocp.args.PyTreeSave(_by_path(arrays)), notes=ocp.args.JsonSave(notes))
        with self._writing():
            if step in self._manager.all_steps():
                self._manager.delete(step)
            self._manager.save(step, args=parts, force=True)

    def wait(self) -> None:
        with self._writing():
            self._manager.wait_until_finished()

    def keep_only(self, steps: Container[int | None]) -> None:
        with self._writing():
            for step in [step for step in self._manager.all_steps() if step not in steps]:
                self._manager.delete(step)

    def set_aside(self, step: int) -> None:
        """Keeps a damaged step for inspection, under a name that is no step."""
        sharding.wait_for_hosts()
        if sharding.is_lead():
            with self._writing():
                (self._folder / str(step)).rename(unused(self._folder, f"damaged-{step}"))
        sharding.wait_for_hosts()
        self._manager.reload()

    def close(self) -> None:
        with self._writing():
            self._manager.close()
