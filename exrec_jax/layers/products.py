"""Matrix products whose gradients stay on a CPU's fast path.

XLA gives a product to YNNPACK only if it sums over the left operand's last axis, and otherwise to Eigen, which is
about a fifth slower. A weight's gradient sums over the first, so there it pays to transpose the narrower operand.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def sum_over_rows(left: Float[Array, "N A"], right: Float[Array, "N B"], dtype: Any = None) -> Float[Array, "A B"]:
    """Returns left.T @ right."""
    if jax.default_backend() != "cpu":
        return jnp.matmul(left.T, right, preferred_element_type=dtype)
    # Without the barriers, XLA would fold either transpose back into the product.
    if left.shape[1] > right.shape[1]:
        return jax.lax.optimization_barrier(sum_over_rows(right, left, dtype)).T
    return jnp.matmul(jax.lax.optimization_barrier(left.T), right, preferred_element_type=dtype)


@jax.custom_vjp
def project(x: Float[Array, "N A"], kernel: Float[Array, "A B"]) -> Float[Array, "N B"]:
    return x @ kernel


project.defvjp(
    lambda x, kernel: (x @ kernel, (x, kernel)),
    lambda saved, slope: (slope @ saved[1].T, sum_over_rows(saved[0], slope)),
)
