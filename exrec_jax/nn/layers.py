"""The small layers that networks are built from, with products arranged for the backend that runs them.

On a CPU, XLA gives a product to YNNPACK only if it sums over the left operand's last axis, and otherwise to Eigen,
which is about a fifth slower. A weight's gradient sums over the first, so there it pays to transpose the narrower
operand. XLA uses bfloat16 instructions, which double the rate, only in YNNPACK, only where the result is float32,
and only where both operands are laid out by rows, which a plain transpose is not.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, Float

from exrec_jax.nn import backend

_FEW_ROWS = 8
matmul = functools.partial(jnp.matmul, preferred_element_type=jnp.float32)
_inner = functools.partial(jnp.inner, preferred_element_type=jnp.float32)


def _transposed(x: Float[Array, "A B"]) -> Float[Array, "B A"]:
    """Makes a copy by rows. XLA would otherwise fold the transpose into the product beside it."""
    return with_layout_constraint(x.T, Layout((0, 1)))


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
    return _inner(x, table)


@jax.custom_vjp
def project(x: Float[Array, "N A"], kernels: list[Float[Array, "A B"]]) -> list[Float[Array, "N B"]]:
    """Multiplies in the type of `x`. The results are float32."""
    return [matmul(x, kernel.astype(x.dtype)) for kernel in kernels]


def _project_backward(saved: tuple[Array, list[Array]], grads: list[Array]) -> tuple[Any, list[Array]]:
    x = saved[0]
    kernels, grads = jax.tree.map(lambda part: part.astype(x.dtype), (saved[1], grads))
    x_grad = jnp.asarray(sum(map(_inner, grads, kernels)), x.dtype)
    shared = _transposed(x)
    kernel_grads = [sum_over_rows(x, grads[0])] if len(grads) == 1 else [matmul(shared, grad) for grad in grads]
    return x_grad, [grad.astype(kernel.dtype) for grad, kernel in zip(kernel_grads, saved[1], strict=True)]


project.defvjp(lambda x, kernels: (project.fun(x, kernels), (x, kernels)), _project_backward)


class Dense(nn.Module):
    """Flax's Dense, with the gradient above, and with parameters that can be read without applying it."""

    inputs: int
    outputs: int
    dtype: str
    use_bias: bool = True
    float32_result: bool = False
    kernel_dtype: str = "float32"
    rank: int = 0  # Of an adapter, whose product adds to the kernel's (LoRA; Hu et al., 2022).

    def setup(self) -> None:
        draw = nn.initializers.lecun_normal()
        self.kernel = self.param("kernel", draw, (self.inputs, self.outputs), self.kernel_dtype)
        if self.use_bias:
            self.bias = self.param("bias", nn.initializers.zeros, (self.outputs,))
        self.adapted = self.rank > 0 and (self.is_initializing() or self.has_variable("params", "lora_up"))
        if self.adapted:
            self.down = self.param("lora_down", draw, (self.inputs, self.rank))
            self.up = self.param("lora_up", nn.initializers.zeros, (self.rank, self.outputs))

    def whole_kernel(self) -> Float[Array, "A B"]:
        return self.kernel + self.down @ self.up if self.adapted else self.kernel

    def __call__(self, x: Float[Array, "N A"]) -> Float[Array, "N B"]:
        return apply_each([self], x)[0]


def apply_each(layers: Sequence[Dense], x: Float[Array, "N A"]) -> list[Float[Array, "N B"]]:
    """Applies several layers to one input: in one launch on an accelerator, and with one transpose on a CPU."""
    x, kernels = x.astype(layers[0].dtype), [layer.kernel for layer in layers]
    result = jnp.float32 if layers[0].float32_result else x.dtype
    if backend.current().hand_written:
        products = project(x, kernels)
    elif kernels[0].dtype == x.dtype == jnp.bfloat16:
        # Kernels that are stored rounded do not train, and joining would copy them at every token.
        products = [jnp.matmul(x, kernel, preferred_element_type=result) for kernel in kernels]
    else:
        joined = jnp.matmul(x, jnp.concatenate(kernels, 1).astype(x.dtype), preferred_element_type=result)
        products = jnp.split(joined, np.cumsum([layer.outputs for layer in layers[:-1]], dtype=int), 1)

    def completed(layer: Dense, y: Array) -> Array:
        if layer.adapted:
            y += x @ layer.down.astype(x.dtype) @ layer.up.astype(x.dtype)
        return (y + layer.bias if layer.use_bias else y).astype(result)

    return list(map(completed, layers, products))


def is_adapter(path: str) -> bool:
    return path.endswith(("/lora_down", "/lora_up"))


def with_adapters_merged(params: Any, dtype: str) -> Any:
    """Returns parameters that give the same outputs at the cost of the model without adapters."""
    if not isinstance(params, dict):
        return params.astype(dtype) if params.dtype == jnp.bfloat16 else params
    merged = {name: with_adapters_merged(part, dtype) for name, part in params.items()}
    if "lora_up" in merged:
        merged["kernel"] = (merged["kernel"] + merged.pop("lora_down") @ merged.pop("lora_up")).astype(dtype)
    return merged


def _norm_forward(x: Array, scale: Array, bias: Array, epsilon: float) -> tuple[Array, tuple[Array, Array, Array]]:
    mean = x.mean(-1, keepdims=True)
    inverse_std = jax.lax.rsqrt(jnp.maximum((x * x).mean(-1, keepdims=True) - mean**2, 0) + epsilon)
    normed = (x - mean) * inverse_std
    return normed * scale + bias, (normed, inverse_std, scale)


def _norm_backward(epsilon: float, saved: tuple[Array, Array, Array], grad: Array) -> tuple[Array, Array, Array]:
    normed, inverse_std, scale = saved
    both, weights = grad * normed, scale / len(scale)
    # As products, these means need no scaled copy of their operand.
    shift, stretch = (jnp.matmul(part, weights, precision="highest")[:, None] for part in (grad, both))
    return inverse_std * (grad * scale - shift - normed * stretch), both.sum(0), grad.sum(0)


_normalise = jax.custom_vjp(
    lambda x, scale, bias, epsilon: _norm_forward(x, scale, bias, epsilon)[0], nondiff_argnums=(3,)
)
_normalise.defvjp(_norm_forward, _norm_backward)


class LayerNorm(nn.LayerNorm):
    """Flax's, with its gradient in closed form. The derived one keeps four arrays of the input's size, not one."""

    @nn.compact
    def __call__(self, x: Float[Array, "N D"]) -> Float[Array, "N D"]:  # type: ignore[override]
        if not backend.current().hand_written:
            return super().__call__(x)
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        return _normalise(x.astype(jnp.float32), scale, bias, self.epsilon).astype(self.dtype)


class RatingHead(nn.Module):
    """Hidden layers, then one number (Diffusion-EXR, Eq. 7, with one layer)."""

    width: int
    layers: int = 1
    activation: Callable[[Array], Array] = nn.sigmoid

    @nn.compact
    def __call__(self, x: Float[Array, "B D"]) -> Float[Array, " B"]:
        for _ in range(self.layers):
            x = self.activation(nn.Dense(self.width)(x))
        return nn.Dense(1, kernel_init=nn.initializers.variance_scaling(0.1, "fan_in", "uniform"))(x)[:, 0]


class RatingEmbedding(nn.Module):
    """Five vectors along the scale. A rating between two of them mixes them linearly."""

    width: int
    std: float = 1.0

    @nn.compact
    def __call__(self, share_of_scale: Float[Array, " B"]) -> Float[Array, "B D"]:
        levels = self.param("levels", nn.initializers.normal(self.std), (5, self.width))
        return (nn.relu(1 - jnp.abs(4 * share_of_scale[:, None] - jnp.arange(5)))[..., None] * levels).sum(1)


def unroll(
    module: nn.Module, advance: Callable[[Any, Any, Array], tuple[Any, Array]], carry: Any, x: Float[Array, "B L D"]
) -> Float[Array, "B L H"]:
    """Calls `advance(module, carry, x[:, n])` for each place in turn, and stacks its outputs.

    Flax's RNN scans one cell. Att2Seq's step is a stack of cells, and NETE's two cells and a gate.
    """
    scan = nn.scan(advance, variable_broadcast="params", split_rngs={"params": False}, in_axes=1, out_axes=1)
    return scan(module, carry, x)[1]
