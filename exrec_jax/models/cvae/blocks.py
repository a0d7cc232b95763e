"""Spectrally normalised transformation blocks, and the three networks that are stacks of them."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from exrec_jax.nn import backend
from exrec_jax.nn.tiles import padded, square_for, tiled_dense, unpadded


class Gaussian(NamedTuple):
    mean: Float[Array, "B Z"]
    log_std: Float[Array, "B Z"]

    def sample(self, noise: Float[Array, "B Z"]) -> Float[Array, "B Z"]:
        return self.mean + jnp.exp(self.log_std) * noise


def _unit(x: Array) -> Array:
    return x * jax.lax.rsqrt((x * x).sum() + 1e-24)


@functools.partial(jax.jit, static_argnums=1)
def _orthonormal_columns(key: PRNGKeyArray, size: int, rows: Array, columns: Array) -> Float[Array, "size size"]:
    row, column = jnp.arange(size)[:, None], jnp.arange(size)
    gaussian = jax.random.normal(key, (size * size,))[row * columns + column]
    q, r = jnp.linalg.qr(jnp.where((row < rows) & (column < columns), gaussian, 0))
    return q * jnp.sign(jnp.diagonal(r))


def orthogonal(key: PRNGKeyArray, shape: tuple[int, int]) -> Float[Array, "A B"]:
    """Draws what Flax's `orthogonal` does, in the corner of a square. That one compiles a QR for each shape."""
    q = _orthonormal_columns(key, square_for(shape), max(shape), min(shape))
    return (q if shape[0] >= shape[1] else q.T)[: shape[0], : shape[1]]


def _normalised_product(x: Array, kernel: Array, right: Array, iterate: bool) -> tuple[Array, Array]:
    """Returns x SN(W), and the estimate of W's first right singular vector. Padding with zeros changes neither."""
    if iterate:
        fixed = jax.lax.stop_gradient(kernel)
        right = _unit((fixed @ right) @ fixed)
    # |W v| is the usual estimate u'Wv, and has its gradient u v'.
    return x @ kernel / jnp.linalg.norm(kernel @ right), right


class SpectralDense(nn.Module):
    """f(x) = SN(W) GELU(x) + b. Training makes one power iteration for each call; at inference its vector is fixed.

    Flax's SpectralNorm iterates at inference too, and stores other state than runs hold.
    """

    features: int
    gains: tuple[float, ...] = (1.0,)  # Scale the first weights of that many equal parts of the output.

    @nn.compact
    def __call__(self, x: Float[Array, "B D"]) -> Float[Array, "B F"]:
        shape = (x.shape[-1], self.features)
        gains = np.repeat(np.array(self.gains, np.float32), self.features // len(self.gains))
        # With equal singular values, the norm shrinks no direction. Otherwise few would survive a stack of blocks.
        kernel = self.param("kernel", lambda key: orthogonal(key, shape) * gains)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        right = self.variable("state", "singular_vector", jnp.full, self.features, self.features**-0.5)
        training = self.is_mutable_collection("state") and not self.is_initializing()
        if backend.current().shares_shapes:
            side = square_for(shape)
            operands = padded(nn.gelu(x), len(x), side), padded(kernel, side, side), padded(right.value, side)
            y, vector = (unpadded(part, self.features) for part in _normalised_product(*operands, training))
        else:
            y, vector = _normalised_product(nn.gelu(x), kernel, right.value, training)
        if training:
            right.value = vector
        return y + bias


class TransformationBlock(nn.Module):
    """TB (Eqs. 4 and 5), with the inner width d2 equal to the output's."""

    features: int
    gains: tuple[float, ...] = (1.0,)

    @nn.compact
    def __call__(self, x: Float[Array, "B D"]) -> Float[Array, "B F"]:
        inner = x
        for width in (self.features, self.features, x.shape[-1], x.shape[-1]):
            inner = SpectralDense(width)(inner)
        return SpectralDense(self.features, self.gains)(nn.LayerNorm()(inner + x))


class LatentEncoder(nn.Module):
    """The recognition network (Eqs. 6 and 7) or the prior network (Eq. 8)."""

    width: int
    plain_widths: Sequence[int]
    latent_widths: Sequence[int]
    latent_gain: float

    @nn.compact
    def __call__(self, inputs: Float[Array, "B I"]) -> tuple[Float[Array, "B H"], list[Gaussian]]:
        hidden, groups = tiled_dense(self.width)(inputs), []
        for width in self.plain_widths:
            hidden = TransformationBlock(width)(hidden)
        for width in self.latent_widths:
            block = TransformationBlock(3 * width, (self.latent_gain, self.latent_gain, 1.0))
            mean, log_std, hidden = jnp.split(block(hidden), 3, -1)
            # Spectral norm keeps the means within about a unit, so noise of deviation 1 would drown them at the start.
            groups.append(Gaussian(mean, log_std - 2))
        return hidden, groups


class Reconstruction(nn.Module):
    """The encoder's mirror: adds each latent group, the last first (Eq. 15), then widens to a token (Eq. 16)."""

    width: int
    plain_widths: Sequence[int]
    latent_widths: Sequence[int]

    @nn.compact
    def __call__(self, signal: Float[Array, "B H"], latents: Sequence[Array]) -> Float[Array, "B D"]:
        hidden, waiting = signal, list(latents)
        for width in reversed((self.width, *self.plain_widths, *self.latent_widths[:-1])):
            hidden = TransformationBlock(width)(hidden + waiting.pop() if waiting else hidden)
        return hidden
