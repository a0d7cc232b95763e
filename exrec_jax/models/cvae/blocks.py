"""Spectrally normalised transformation blocks, and the three networks that are stacks of them.

There are ninety small layers, and a GPU takes longer to start a kernel for one than to run it. So the modules only hold
weights, under the names that runs store. The functions normalise many layers at once, and run the prior and recognition
networks side by side: T counts such twins.
"""

import collections
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from exrec_jax.nn import backend

_SMALL, _LARGE = 192, 768
# Scales the first weights of each mu and log sigma. At 1 the KL starts at hundreds of nats, and the prior network sheds
# them by ignoring its input.
_LATENT_GAIN = 0.01


class Gaussian(NamedTuple):
    mean: Float[Array, "B Z"]
    log_std: Float[Array, "B Z"]

    def sample(self, noise: Float[Array, "B Z"]) -> Float[Array, "B Z"]:
        return self.mean + jnp.exp(self.log_std) * noise


def _square_for(shape: Sequence[int]) -> int:
    """Returns the side of a common square that holds a matrix."""
    return _SMALL if max(shape) <= _SMALL else -(-max(shape) // _LARGE) * _LARGE


def _padded(x: Array, *sizes: int) -> Array:
    """Adds zeros to the last axes."""
    shape = (*x.shape[: -len(sizes)], *sizes)
    return jnp.pad(x, [(0, new - old) for new, old in zip(shape, x.shape, strict=True)])


@functools.partial(jax.jit, static_argnums=1)
def _orthonormal_columns(key: PRNGKeyArray, size: int, rows: Array, columns: Array) -> Float[Array, "size size"]:
    row, column = jnp.arange(size)[:, None], jnp.arange(size)
    gaussian = jax.random.normal(key, (size * size,))[row * columns + column]
    q, r = jnp.linalg.qr(jnp.where((row < rows) & (column < columns), gaussian, 0))
    return q * jnp.sign(jnp.diagonal(r))


def orthogonal(key: PRNGKeyArray, shape: tuple[int, int]) -> Float[Array, "A B"]:
    """Draws what Flax's `orthogonal` does, in the corner of a square. That one compiles a QR for each shape."""
    q = _orthonormal_columns(key, _square_for(shape), max(shape), min(shape))
    return (q if shape[0] >= shape[1] else q.T)[: shape[0], : shape[1]]


class SpectralDense(nn.Module):
    """The weights of f(x) = SN(W) GELU(x) + b, and an estimate of W's first right singular vector."""

    shape: tuple[int, int]
    gains: tuple[float, ...] = (1.0,)  # Scale the first weights of that many equal parts of the output.

    def setup(self) -> None:
        outputs = self.shape[1]
        gains = np.repeat(np.array(self.gains, np.float32), outputs // len(self.gains))
        # With equal singular values, the norm shrinks no direction. Otherwise few would survive a stack of blocks.
        self.kernel = self.param("kernel", lambda key: orthogonal(key, self.shape) * gains)
        self.bias = self.param("bias", nn.initializers.zeros, (outputs,))
        self.right = self.variable("state", "singular_vector", jnp.full, outputs, outputs**-0.5)


def spectrally_normalised(layers: Sequence[SpectralDense], shape: tuple[int, int]) -> Float[Array, "N A B"]:
    """Returns SN(W) for each layer, padded to `shape` with zeros, which change no singular value.

    Training makes one power iteration for each call. Flax's SpectralNorm iterates at inference too.
    """
    kernels = jnp.stack([_padded(layer.kernel, *shape) for layer in layers])
    right = jnp.stack([_padded(layer.right.value, shape[1]) for layer in layers])
    if layers[0].is_mutable_collection("state") and not layers[0].is_initializing():
        fixed = jax.lax.stop_gradient(kernels)
        right = jnp.vecmat(jnp.matvec(fixed, right), fixed)
        right *= jax.lax.rsqrt((right * right).sum(1, keepdims=True) + 1e-24)
        for layer, vector in zip(layers, jnp.unstack(right), strict=True):
            layer.right.value = vector[: layer.shape[1]]
    # |W v| is the usual estimate u'Wv, and has its gradient u v'.
    return kernels / jnp.linalg.norm(jnp.matvec(kernels, right), axis=1)[:, None, None]


class Affine(nn.Module):
    """The weights of a layer norm."""

    width: int

    def setup(self) -> None:
        self.scale = self.param("scale", nn.initializers.ones, (self.width,))
        self.bias = self.param("bias", nn.initializers.zeros, (self.width,))


class TransformationBlock(nn.Module):
    """The weights of TB (Eqs. 4 and 5), with the inner width d2 equal to the output's."""

    inputs: int
    outputs: int
    gains: tuple[float, ...] = (1.0,)

    def setup(self) -> None:
        inner = itertools.pairwise((self.inputs, self.outputs, self.outputs, self.inputs, self.inputs))
        layers = [*((shape, (1.0,)) for shape in inner), ((self.inputs, self.outputs), self.gains)]
        self.layers = [SpectralDense(*layer, name=f"SpectralDense_{number}") for number, layer in enumerate(layers)]
        self.norm = Affine(self.inputs, name="LayerNorm_0")


def _transform(twins: Sequence[TransformationBlock], kernels: Sequence[Array], x: Float[Array, "T B D"]) -> Array:
    def dense(number: int, x: Array) -> Array:
        # Padding stays zero from layer to layer, since GELU(0) = 0.
        inputs, outputs = kernels[number].shape[1:]
        bias = jnp.stack([_padded(block.layers[number].bias, outputs) for block in twins])
        return _padded(nn.gelu(x), inputs) @ kernels[number] + bias[:, None]

    inner = x
    for number in range(4):
        inner = dense(number, inner)
    scale, bias = jnp.stack([block.norm.scale for block in twins]), jnp.stack([block.norm.bias for block in twins])
    normed = jax.nn.standardize(inner[..., : x.shape[-1]] + x, epsilon=1e-6) * scale[:, None] + bias[:, None]
    return dense(4, normed)[..., : twins[0].outputs]


def side_by_side(*stacks: Sequence[TransformationBlock]) -> list[Callable[[Array], Array]]:
    """Returns a function for each depth, which applies the stacks' blocks of that depth to a [T, B, D] array."""
    depths, by_shape = list(zip(*stacks, strict=True)), collections.defaultdict(list)
    for depth, twins in enumerate(depths):
        square = (_square_for((twins[0].inputs, twins[0].outputs)),) * 2
        for number, layer in enumerate(twins[0].layers):
            by_shape[square if backend.current().shares_shapes else layer.shape].append((depth, number))
    kernels: dict[tuple[int, int], Array] = {}
    for shape, places in by_shape.items():
        layers = [block.layers[number] for depth, number in places for block in depths[depth]]
        kernels.update(zip(places, jnp.split(spectrally_normalised(layers, shape), len(places)), strict=True))
    return [
        functools.partial(_transform, twins, [kernels[depth, number] for number in range(len(twins[0].layers))])
        for depth, twins in enumerate(depths)
    ]


def _stack(blocks: Sequence[tuple]) -> list[TransformationBlock]:
    return [TransformationBlock(*block, name=f"TransformationBlock_{number}") for number, block in enumerate(blocks)]


class LatentEncoder(nn.Module):
    """The weights of the recognition network (Eqs. 6 and 7) or of the prior network (Eq. 8)."""

    width: int
    plain_widths: Sequence[int]
    latent_widths: Sequence[int]

    def setup(self) -> None:
        self.first = nn.Dense(self.width, name="Dense_0")
        widths = list(itertools.pairwise((self.width, *self.plain_widths, *self.latent_widths)))
        gains, plain = (_LATENT_GAIN, _LATENT_GAIN, 1.0), len(self.plain_widths)
        self.blocks = _stack([*widths[:plain], *((inputs, 3 * width, gains) for inputs, width in widths[plain:])])


def encode(encoders: Sequence[LatentEncoder], inputs: Sequence[Array]) -> list[tuple[Array, list[Gaussian]]]:
    """Runs encoders of one size, each on its own input. Returns each one's last hidden state and latent groups."""
    hidden, groups = jnp.stack([encoder.first(x) for encoder, x in zip(encoders, inputs, strict=True)]), []
    for depth, block in enumerate(side_by_side(*(encoder.blocks for encoder in encoders))):
        hidden = block(hidden)
        if depth >= len(encoders[0].plain_widths):
            mean, log_std, hidden = jnp.split(hidden, 3, -1)
            # Spectral norm keeps the means within about a unit, so noise of deviation 1 would drown them at the start.
            groups.append(Gaussian(mean, log_std - 2))
    return [jax.tree.map(operator.itemgetter(twin), (hidden, groups)) for twin in range(len(encoders))]


class Reconstruction(nn.Module):
    """The encoder's mirror: adds each latent group, the last first (Eq. 15), then widens to a token (Eq. 16)."""

    widths: Sequence[int]  # The encoder's, from the token's to the last group's.

    def setup(self) -> None:
        self.blocks = _stack(list(itertools.pairwise(reversed(self.widths))))

    def __call__(self, signal: Float[Array, "B H"], latents: Sequence[Array]) -> Float[Array, "B D"]:
        hidden, waiting = signal[None], list(latents)
        for block in side_by_side(self.blocks):
            hidden = block(hidden + waiting.pop() if waiting else hidden)
        return hidden[0]
