"""The one place that chooses what suits a CPU, a GPU and a TPU. The choices change speed, and results only by rounding.

A CPU is short of arithmetic, so it skips padding and takes hand-written products. An accelerator has arithmetic to
spare and is slow to compile, so it gets few shapes and plain products that its compiler knows how to fuse.
"""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import jax

from exrec_jax.nn.compile_log import report_slow_compiling


@dataclasses.dataclass(frozen=True)
class Backend:
    packs_tokens: bool = False  # Skips padding, at the price of a program for each `Budget`.
    chunks_loss: bool = False  # Takes the cross-entropy and its gradient a cache-sized chunk of rows at a time.
    hand_written: bool = False  # Takes the products and gradients of layers/products.py and layers/norm.py.
    shares_shapes: bool = True  # Does a little more arithmetic where products can then share their kernels.
    dtype: str = "bfloat16"  # What train.dtype="auto" means.
    compiler_options: tuple[tuple[str, Any], ...] = ()


CPU = Backend(packs_tokens=True, chunks_loss=True, hand_written=True, shares_shapes=False, dtype="float32")
# cuBLAS's kernels come compiled. With Triton's, XLA compiles and times many candidates for each product. Products that
# it merges would have shapes of their own.
GPU = Backend(compiler_options=(("xla_gpu_enable_triton_gemm", False), ("xla_gpu_dot_merger_threshold_mb", 0)))
TPU = Backend()

# `jax.jit` traces again when this changes.
_assumed = jax.make_user_context()


def current() -> Backend:
    if _assumed.value is not None:
        return _assumed.value
    device = jax.local_devices()[0]
    if device.platform != "gpu":
        return CPU if device.platform == "cpu" else TPU
    # NVIDIA's chips before the A100, Colab's T4 among them, only emulate bfloat16.
    emulates = device.compute_capability.startswith(("5.", "6.", "7."))
    return dataclasses.replace(GPU, dtype="float32") if emulates else GPU


def assuming(backend: Backend) -> contextlib.AbstractContextManager[None]:
    """Makes this thread take another backend's choices, to test them or to compile for hardware that is not here."""
    return _assumed(backend)


def resolve_dtype(dtype: str) -> str:
    return current().dtype if dtype == "auto" else dtype


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` for a whole program, which no other jitted function may call. The log says when it compiles slowly."""
    report_slow_compiling()
    return jax.jit(function, compiler_options=dict(current().compiler_options), **options)
