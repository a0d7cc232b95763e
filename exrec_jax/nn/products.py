"""Dense layers and matrix products that stay on a CPU's fast path. On an accelerator they are the plain ones.

XLA gives a product to YNNPACK only if it sums over the left operand's last axis, and otherwise to Eigen, which is
about a fifth slower. A weight's gradient sums over the first, so there it pays to transpose the narrower operand.
It uses bfloat16 instructions, which double the rate, only in YNNPACK and only where the result is float32.
"""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from exrec_jax.nn import backend

_FEW_ROWS = 8
matmul = functools.partial(jnp.matmul, preferred_element_type=jnp.float32)


def _transposed(x: Float[Array, "A B"]) -> Float[Array, "B A"]:
    """Without the barrier, XLA would fold the transpose into the product beside it."""
    return jax.lax.optimization_barrier(x.T)


def sum_over_rows(left: Float[Array, "N A"], right: Float[Array, "N B"]) -> Float[Array, "A B"]:
    """Returns left.T @ right in float32."""
    if left.shape[1] > right.shape[1]:
        return jax.lax.optimization_barrier(sum_over_rows(right, left)).T
    return matmul(_transposed(left), right)


def against_rows(x: Float[Array, "... D"], table: Float[Array, "V D"]) -> Float[Array, "... V"]:
    """Returns x @ table.T in float32. A CPU copies the right operand first, which for few rows is most of the work."""
    if not backend.current().hand_written:
        # With a float32 result, the gradient's two products would be float32 ones.
        return jnp.inner(x, table).astype(jnp.float32)
    if x.ndim == 2 and len(x) <= _FEW_ROWS:
        return jax.lax.optimization_barrier(matmul(table, _transposed(x))).T
    return jnp.inner(x, table, preferred_element_type=jnp.float32)


@jax.custom_vjp
def project(x: Float[Array, "N A"], kernels: list[Float[Array, "A B"]]) -> list[Float[Array, "N B"]]:
    """Multiplies in the type of `x`. The kernels and the results are float32."""
    return [matmul(x, kernel.astype(x.dtype)) for kernel in kernels]


def _project_backward(saved: tuple[Array, list[Array]], grads: list[Array]) -> tuple[Any, list[Array]]:
    x = saved[0]
    kernels, grads = jax.tree.map(lambda part: part.astype(x.dtype), (saved[1], grads))
    x_grad = jnp.asarray(sum(matmul(grad, kernel.T) for grad, kernel in zip(grads, kernels, strict=True)), x.dtype)
    if len(grads) == 1:
        return x_grad, [sum_over_rows(x, grads[0])]
    shared = _transposed(x)
    return x_grad, [matmul(shared, grad) for grad in grads]


project.defvjp(lambda x, kernels: (project.fun(x, kernels), (x, kernels)), _project_backward)


class Dense(nn.Module):
    """Flax's Dense, with the gradient above, and with parameters that can be read without applying it."""

    inputs: int
    outputs: int
    dtype: str
    use_bias: bool = True

    def setup(self) -> None:
        self.kernel = self.param("kernel", nn.initializers.lecun_normal(), (self.inputs, self.outputs))
        if self.use_bias:
            self.bias = self.param("bias", nn.initializers.zeros, (self.outputs,))

    def __call__(self, x: Float[Array, "N A"]) -> Float[Array, "N B"]:
        return apply_each([self], x)[0]


def apply_each(layers: Sequence[Dense], x: Float[Array, "N A"]) -> list[Float[Array, "N B"]]:
    """Applies several layers to one input, which their gradients then transpose only once."""
    x, kernels = x.astype(layers[0].dtype), [layer.kernel for layer in layers]
    products = project(x, kernels) if backend.current().hand_written else [x @ k.astype(x.dtype) for k in kernels]
    pairs = zip(layers, products, strict=True)
    return [(y + layer.bias if layer.use_bias else y).astype(x.dtype) for layer, y in pairs]
