"""Dense layers and matrix products that stay on a CPU's fast path.

XLA gives a product to YNNPACK only if it sums over the left operand's last axis, and otherwise to Eigen, which is
about a fifth slower. A weight's gradient sums over the first, so there it pays to transpose the narrower operand.
"""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_FEW_ROWS = 8


def _transposed(x: Float[Array, "A B"]) -> Float[Array, "B A"]:
    """Without the barrier, XLA would fold the transpose into the product beside it."""
    return jax.lax.optimization_barrier(x.T) if jax.default_backend() == "cpu" else x.T


def sum_over_rows(left: Float[Array, "N A"], right: Float[Array, "N B"], dtype: Any = None) -> Float[Array, "A B"]:
    """Returns left.T @ right."""
    if jax.default_backend() == "cpu" and left.shape[1] > right.shape[1]:
        return jax.lax.optimization_barrier(sum_over_rows(right, left, dtype)).T
    return jnp.matmul(_transposed(left), right, preferred_element_type=dtype)


def against_rows(x: Float[Array, "... D"], table: Float[Array, "V D"]) -> Float[Array, "... V"]:
    """Returns x @ table.T in float32. A CPU copies the right operand first, which for few rows is most of the work."""
    if jax.default_backend() == "cpu" and x.ndim == 2 and len(x) <= _FEW_ROWS:
        return jax.lax.optimization_barrier(jnp.matmul(table, _transposed(x), preferred_element_type=jnp.float32)).T
    return jnp.einsum("...d,vd->...v", x, table, preferred_element_type=jnp.float32)


@jax.custom_vjp
def project(x: Float[Array, "N A"], kernels: list[Float[Array, "A B"]]) -> list[Float[Array, "N B"]]:
    return [x @ kernel for kernel in kernels]


def _grads(saved: tuple[Array, list[Array]], grads: list[Array]) -> tuple[Any, list[Array]]:
    x, kernels = saved
    for_x = sum(grad @ kernel.T for grad, kernel in zip(grads, kernels, strict=True))
    if len(grads) == 1:
        return for_x, [sum_over_rows(x, grads[0])]
    shared = _transposed(x)
    return for_x, [shared @ grad for grad in grads]


project.defvjp(lambda x, kernels: (project.fun(x, kernels), (x, kernels)), _grads)


class Dense(nn.Module):
    """Flax's Dense, with parameters that can be read without applying it."""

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
    dtype = layers[0].dtype
    products = project(x.astype(dtype), [layer.kernel.astype(dtype) for layer in layers])
    return [y + layer.bias.astype(dtype) if layer.use_bias else y for layer, y in zip(layers, products, strict=True)]
