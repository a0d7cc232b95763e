"""The one place that chooses what suits a CPU, a GPU and a TPU. The choices change speed, and results only by rounding.

A CPU is short of arithmetic, so it skips padding and takes hand-written products. An accelerator has arithmetic to
spare and is slow to compile, so it gets few shapes and plain products that its compiler knows how to fuse.
"""

import contextlib
import dataclasses
import functools
import logging
import pathlib
import threading
import time
from collections.abc import Callable
from typing import Any

import jax
from tqdm import tqdm

QUIET_SECONDS, REMINDER_SECONDS = 5.0, 20.0
# JAX records this event as a scalar when a compilation starts, and as a duration when it ends or fails.
_EVENT = "/jax/core/compile/backend_compile_duration"
_log = logging.getLogger(__name__)
_compiling = threading.local()
_CPU_INFO = pathlib.Path("/proc/cpuinfo")


@dataclasses.dataclass(frozen=True)
class Backend:
    packs_tokens: bool = False  # Skips padding, at the price of a program for each `Budget`.
    chunks_loss: bool = False  # Takes the cross-entropy and its gradient a cache-sized chunk of rows at a time.
    hand_written: bool = False  # Takes the products and gradients of layers.py.
    shares_shapes: bool = True  # Does a little more arithmetic where products can then share their kernels.
    dtype: str = "bfloat16"  # The faster type: what train.dtype="auto" means, and what pretrained models run in.
    compiler_options: tuple[tuple[str, Any], ...] = ()


CPU = Backend(packs_tokens=True, chunks_loss=True, hand_written=True, shares_shapes=False, dtype="float32")
# cuBLAS's kernels come compiled. With Triton's, XLA compiles and times many candidates for each product. Products that
# it merges would have shapes of their own.
GPU = Backend(compiler_options=(("xla_gpu_enable_triton_gemm", False), ("xla_gpu_dot_merger_threshold_mb", 0)))
TPU = Backend()

# `jax.jit` traces again when this changes.
_assumed = jax.make_user_context()


@functools.cache
def _this_cpu() -> Backend:
    """bfloat16 is faster than float32 only on a processor with instructions for it."""
    flags = _CPU_INFO.read_text().split() if _CPU_INFO.exists() else []
    return dataclasses.replace(CPU, dtype="bfloat16") if "avx512_bf16" in flags or "amx_bf16" in flags else CPU


def current() -> Backend:
    if _assumed.value is not None:
        return _assumed.value
    device = jax.local_devices()[0]
    if device.platform != "gpu":
        return _this_cpu() if device.platform == "cpu" else TPU
    # NVIDIA's chips before the A100, Colab's T4 among them, only emulate bfloat16.
    emulates = device.compute_capability.startswith(("5.", "6.", "7."))
    return dataclasses.replace(GPU, dtype="float32") if emulates else GPU


def assuming(backend: Backend) -> contextlib.AbstractContextManager[None]:
    """Makes this thread take another backend's choices, to test them or to compile for hardware that is not here."""
    return _assumed(backend)


def fastest_dtype() -> str:
    return current().dtype


def resolve_dtype(dtype: str) -> str:
    return fastest_dtype() if dtype == "auto" else dtype


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` for a whole program, which no other jitted function may call. The log says when it compiles slowly."""
    _report_slow_compiling()
    return jax.jit(function, compiler_options=dict(current().compiler_options), **options)


def _say(message: str, program: str, seconds: float) -> None:
    with tqdm.external_write_mode():
        _log.info(message, program.removeprefix("jit(").removesuffix(")").replace("_", " ").strip(), seconds)


def _remind(program: str, finished: threading.Event) -> None:
    start, wait = time.monotonic(), QUIET_SECONDS
    while not finished.wait(wait):
        _say("Compiling '%s': %.0f s so far.", program, time.monotonic() - start)
        wait = REMINDER_SECONDS


def _on_start(event: str, value: float, **details: Any) -> None:
    if event == _EVENT:
        _compiling.finished = threading.Event()
        threading.Thread(target=_remind, args=(details["fun_name"], _compiling.finished), daemon=True).start()


def _on_end(event: str, duration_secs: float, **details: Any) -> None:
    if event == _EVENT and hasattr(_compiling, "finished"):
        _compiling.finished.set()
        if duration_secs >= QUIET_SECONDS:
            _say("Compiled '%s' in %.0f s.", details["fun_name"], duration_secs)


@functools.cache
def _report_slow_compiling() -> None:
    """Logs what is being compiled and for how long, since a silent minute looks like a hang."""
    jax.monitoring.register_event_duration_secs_listener(_on_end)
    jax.monitoring.register_scalar_listener(_on_start)
