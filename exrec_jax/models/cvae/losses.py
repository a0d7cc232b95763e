"""The CVAE's regularisers. Each returns one value for each row."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from exrec_jax.models.cvae.blocks import Gaussian

_TEMPERATURE = 0.1


def gaussian_kl(q: Gaussian, p: Gaussian) -> Float[Array, " B"]:
    """KL(q || p) between diagonal Gaussians (Eq. 12)."""
    log_ratio = q.log_std - p.log_std
    distance = (q.mean - p.mean) * jnp.exp(-p.log_std)
    return (0.5 * (jnp.exp(2 * log_ratio) + distance**2 - 1) - log_ratio).sum(-1)


def statistic_kl(statistic: Float[Array, " Z"], q: Gaussian, p: Gaussian) -> Float[Array, " B"]:
    """The term of Eqs. 9 to 11: the same KL, with the running statistic in place of the row's posterior mean."""
    return gaussian_kl(Gaussian(jnp.broadcast_to(statistic, q.mean.shape), q.log_std), p)


def categorical_kl(q_logits: Float[Array, "B V"], p_logits: Float[Array, "B V"]) -> Float[Array, " B"]:
    """KL(q || p) between two distributions over words (Eq. 14)."""
    return optax.losses.kl_divergence_with_log_targets(jax.nn.log_softmax(p_logits), jax.nn.log_softmax(q_logits))


def total_correlation(z: Float[Array, "B Z"], q: Gaussian, real: Bool[Array, " B"]) -> Float[Array, " B"]:
    """log q(z) - sum_d log q(z_d) (Chen et al., 2018), with the batch's mixture of posteriors standing for q."""
    log_density = -0.5 * ((z[:, None] - q.mean) * jnp.exp(-q.log_std)) ** 2 - q.log_std
    log_share = jnp.where(real, -jnp.log(jnp.maximum(real.sum(), 1)), -1e30)
    joint = jax.nn.logsumexp(log_density.sum(-1) + log_share, 1)
    return joint - jax.nn.logsumexp(log_density + log_share[:, None], 1).sum(-1)


def contrastive(a: Float[Array, "B H"], b: Float[Array, "B H"], real: Bool[Array, " B"]) -> Float[Array, " B"]:
    """InfoNCE on cosines: a row's two views are its positive pair, and the other rows are negatives."""
    a, b = (x * jax.lax.rsqrt((x * x).sum(-1, keepdims=True) + 1e-12) for x in (a, b))
    logits = a @ b.T / _TEMPERATURE
    return jax.nn.logsumexp(jnp.where(real, logits, -1e9), 1) - jnp.diagonal(logits)
