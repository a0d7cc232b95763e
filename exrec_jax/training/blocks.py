"""Blocks: many batches stacked along a first axis, which go to the devices at once and are run in one call.

Making, sending and dispatching one batch takes the host longer than an accelerator takes for a step.
"""

import concurrent.futures
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from exrec_jax.data.batching.batches import NO_ROW

T = TypeVar("T")


def in_blocks(batches: np.ndarray, length: int) -> Iterator[tuple[np.ndarray, int]]:
    """Cuts batches of row numbers into blocks of one shape. Yields each, and how many of its batches are real."""
    for start in range(0, len(batches), length):
        real = batches[start : start + length]
        filling = np.full((length - len(real), *real.shape[1:]), NO_ROW)
        yield np.concatenate([real, filling], dtype=np.int32), len(real)


def prefetched(source: Iterator[T]) -> Iterator[T]:
    """Yields the same items, each made in another thread while the one before it is used."""
    with concurrent.futures.ThreadPoolExecutor(1) as worker:
        waiting = worker.submit(next, source, None)
        while (item := waiting.result()) is not None:
            waiting = worker.submit(next, source, None)
            yield item


def scan_part(function: Callable[[T, Any], tuple[T, Any]], carry: T, block: Any, start: Any, stop: Any) -> Any:
    """Like `lax.scan` over `block[start:stop]`, but one program serves any bounds. Outputs beyond them are zero."""
    # Jitted, so that finding the outputs' shapes does not trace it a second time.
    traced_once, length = jax.jit(function), len(jax.tree.leaves(block)[0])

    def advance(index: Any, before: tuple[T, Any]) -> tuple[T, Any]:
        after, output = traced_once(before[0], jax.tree.map(lambda x: x[index], block))
        return after, jax.tree.map(lambda stacked, x: stacked.at[index].set(x), before[1], output)

    shapes = traced_once.eval_shape(carry, jax.tree.map(lambda x: x[0], block))[1]
    outputs = jax.tree.map(lambda x: jnp.zeros((length, *x.shape), x.dtype), shapes)
    return jax.lax.fori_loop(start, stop, advance, (carry, outputs))
