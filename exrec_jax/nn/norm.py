"""Flax's LayerNorm with its gradient in closed form. The derived one keeps four arrays of the input's size, not one."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from exrec_jax.nn import backend


def _forward(x: Array, scale: Array, bias: Array, epsilon: float) -> tuple[Array, tuple[Array, Array, Array]]:
    mean = x.mean(-1, keepdims=True)
    inverse_std = jax.lax.rsqrt(jnp.maximum((x * x).mean(-1, keepdims=True) - mean**2, 0) + epsilon)
    normed = (x - mean) * inverse_std
    return normed * scale + bias, (normed, inverse_std, scale)


def _backward(epsilon: float, saved: tuple[Array, Array, Array], grad: Array) -> tuple[Array, Array, Array]:
    normed, inverse_std, scale = saved
    both, weights = grad * normed, scale / len(scale)
    # As products, these means need no scaled copy of their operand.
    shift, stretch = (jnp.matmul(part, weights, precision="highest")[:, None] for part in (grad, both))
    return inverse_std * (grad * scale - shift - normed * stretch), both.sum(0), grad.sum(0)


_normalise = jax.custom_vjp(lambda x, scale, bias, epsilon: _forward(x, scale, bias, epsilon)[0], nondiff_argnums=(3,))
_normalise.defvjp(_forward, _backward)


class LayerNorm(nn.LayerNorm):
    @nn.compact
    def __call__(self, x: Float[Array, "N D"]) -> Float[Array, "N D"]:  # type: ignore[override]
        if not backend.current().hand_written:
            return super().__call__(x)
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        return _normalise(x.astype(jnp.float32), scale, bias, self.epsilon).astype(self.dtype)
