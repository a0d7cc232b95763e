"""Settings of this process and machine that change speed and never results."""

import ctypes
import importlib.util
import os
import pathlib
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def cache_root() -> pathlib.Path:
    """Returns $EXREC_CACHE if that is a local folder, and otherwise ~/.cache/exrec_jax. Deleting it loses only time."""
    home = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache")
    chosen = None if cache_bucket() else os.environ.get("EXREC_CACHE")
    return pathlib.Path(chosen or home / "exrec_jax")


def cache_folder(name: str) -> pathlib.Path:
    """Returns a folder of the cache that only this user can enter: vectors give away the words that they stand for."""
    root = cache_root()
    root.mkdir(0o700, parents=True, exist_ok=True)
    (folder := root / name).mkdir(0o700, exist_ok=True)
    folder.chmod(0o700)
    return folder


def cache_bucket() -> str | None:
    chosen = os.environ.get("EXREC_CACHE", "")
    return chosen.rstrip("/") if "://" in chosen else None


def has_nvidia_gpu() -> bool:
    """Whether a driver shows this process a GPU: on bare metal, in a container or under WSL. JAX asks the same."""
    return any(map(os.path.exists, ("/dev/nvidia0", "/dev/nvidiactl", "/dev/dxg")))


def expects_accelerator() -> bool:
    """Whether JAX is told to use an accelerator or, told nothing, has a plugin for one. It does not start JAX."""
    if chosen := os.environ.get("JAX_PLATFORMS"):
        return not chosen.startswith("cpu")
    return any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))


def keep_freed_memory() -> None:
    """Tells glibc to reuse large blocks. By default it unmaps them, and a CPU step faults all its pages in again.

    It must come before JAX starts its threads. An accelerator's host would only queue for the one arena's lock.
    """
    if platform.libc_ver()[0] == "glibc" and not expects_accelerator():
        libc = ctypes.CDLL(None)
        # -1 means never. The largest threshold, 2 GB, is less than a step at the papers' size frees.
        for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1)):
            libc.mallopt(option, value)
