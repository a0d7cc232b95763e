"""Settings of this process and machine that change speed and never results."""

import contextlib
import ctypes
import importlib.util
import os
import pathlib
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def cache_folder(name: str) -> pathlib.Path:
    """Returns a folder under $EXREC_CACHE, by default ~/.cache/exrec_jax. Deleting it loses only time."""
    home = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache")
    folder = pathlib.Path(os.environ.get("EXREC_CACHE") or home / "exrec_jax") / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def use_compilation_cache() -> None:
    """Keeps compiled programs between processes, unless the user has chosen a place for them."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError):
            jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))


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
