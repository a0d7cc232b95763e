"""The arithmetic that a training step cannot avoid, and the rate at which the devices can do arithmetic."""

import math
import time
from typing import Any

import jax
import jax.extend
import numpy as np

from exrec_jax.data.batching.batches import Budget, Condition, Target
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.nn import backend, sharding
from exrec_jax.nn.layers import matmul


def product_flops(program: Any) -> int:
    """Counts two operations for each multiply-add in a jaxpr's matrix products, and nothing for anything else."""
    total = 0
    for equation in program.eqns:
        if equation.primitive.name == "dot_general":
            (contracted, _), _ = equation.params["dimension_numbers"]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
            total += 2 * depth * math.prod(equation.outvars[0].aval.shape)
        repeats = equation.params["length"] if equation.primitive.name == "scan" else 1
        total += repeats * sum(map(product_flops, jax.extend.core.jaxprs_in_params(equation.params)))
    return total


def real_tokens(condition: Condition, target: Target) -> dict[str, float]:
    """Returns how many tokens of each kind a real row has on average."""
    kinds = {"text": target.words, "history": condition.history, "keywords": condition.keywords}
    real = np.asarray(target.weight) > 0
    return {kind: float((np.asarray(tokens)[real] != PAD).sum() / real.sum()) for kind, tokens in kinds.items()}


def useful_flops(step: Any, state: Any, condition: Condition, target: Target) -> float:
    """Counts the matrix products of the jitted `step`, forward and backward, as if this batch had no padding.

    The step is traced, not run, on rows that are all as long as the batch's average, between the two nearest whole
    lengths. Attention is convex in length, so the count errs low.
    """
    rows, means = int(np.asarray(target.weight).sum()), real_tokens(condition, target)
    # A history has two halves, the user's and the item's.
    lengths = np.array([means["text"], means["history"] / 2, means["keywords"]])

    def resized(x: Any, *shape: int) -> Any:
        return jax.ShapeDtypeStruct((1, rows, *shape), x.dtype)

    def count(text: int, half_history: int, keywords: int) -> int:
        given, wanted = jax.tree.map(resized, (condition._replace(budget=Budget()), target))
        history = resized(condition.history, 2, max(half_history, 1))
        given = given._replace(history=history, keywords=resized(condition.keywords, keywords))
        # The CPU's choices do the least arithmetic.
        with backend.assuming(backend.CPU):
            traced = step.trace(state, given, wanted._replace(words=resized(target.words, text)))
        return product_flops(traced.jaxpr.jaxpr)

    whole, units = lengths.astype(int), np.eye(len(lengths), dtype=int)
    least = count(*whole.tolist())
    parts = zip(lengths - whole, units, strict=True)
    return float(least + sum(part * (count(*(whole + unit).tolist()) - least) for part, unit in parts if part))


def matrix_multiply_rate(mesh: Any, dtype: str, repeats: int = 5) -> float:
    """Returns the FLOP/s of the fastest of several large square products, one on each device at once."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    shardings = (sharding.split_along(mesh, 0), sharding.replicated(mesh))

    def operands() -> tuple[jax.Array, ...]:
        shapes = ((mesh.size * size, size), (size, size))
        return tuple(jax.random.uniform(jax.random.key(0), shape, dtype, -1, 1) for shape in shapes)

    left, right = jax.jit(operands, out_shardings=shardings)()
    product, seconds = jax.jit(matmul), []
    # An accelerator's product is over too soon to time alone.
    in_a_row = 1 if jax.default_backend() == "cpu" else 8
    for _ in range(repeats + 1):
        start = time.perf_counter()
        for _ in range(in_a_row):
            result = product(left, right)
        result.block_until_ready()
        seconds.append((time.perf_counter() - start) / in_a_row)
    return 2 * mesh.size * size**3 / min(seconds)
