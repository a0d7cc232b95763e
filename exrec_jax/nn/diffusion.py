"""Diffusion over word vectors: noise schedules, noising, and the reverse chain (Diffusion-EXR, section 3.2.1)."""

from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.nn.search import NEG_INF, Candidates, Rules, argmax

Denoise = Callable[[Float[Array, "B L D"], Int[Array, " B"]], Float[Array, "B L V"]]
Schedule = Literal["linear", "cosine", "sqrt"]
_FLOOR = 1e-4


def gammas(schedule: Schedule, steps: int) -> Float[np.ndarray, " T+1"]:
    """Returns gamma(t), the share of signal left at t = 0..steps: 1 at the start and 0.0001 at the end."""
    time = np.linspace(0, 1, steps + 1)
    curves = {
        "linear": _FLOOR ** (time**2),  # A noise rate that grows linearly, as in Ho et al. (2020).
        "cosine": _FLOOR + (1 - _FLOOR) * np.cos(time * np.pi / 2) ** 2,
        "sqrt": _FLOOR + (1 - _FLOOR) * (1 - np.sqrt(time)),
    }
    return curves[schedule].astype(np.float32)


def add_noise(x0: Float[Array, "B L D"], gamma: Float[Array, " B"], key: PRNGKeyArray) -> Float[Array, "B L D"]:
    """Draws X_t given X_0 (Diffusion-EXR, Eq. 6)."""
    signal = gamma[:, None, None]
    return jnp.sqrt(signal) * x0 + jnp.sqrt(1 - signal) * jax.random.normal(key, x0.shape)


def log_likelihood(x_t: Float[Array, "B L D"], gamma: Array, vectors: Float[Array, "V D"]) -> Float[Array, "B L V"]:
    """log N(x_t; sqrt(gamma) e_w, (1 - gamma) I) for each word w, up to a constant."""
    return (jnp.sqrt(gamma) * x_t @ vectors.T - gamma / 2 * (vectors**2).sum(-1)) / (1 - gamma)


def reverse_step(x_t: Array, x0: Array, gamma: Array, gamma_prev: Array, noise: Array, eta: float | None) -> Array:
    """Draws X at the time of signal `gamma_prev` (Song et al., 2021, Eq. 12): eta = 1 is DDPM and eta = 0 is DDIM.

    With None, all of the noise is drawn afresh, so that a word which has been given up leaves no trace.
    """
    variance = 1 - gamma_prev if eta is None else eta**2 * (1 - gamma_prev) / (1 - gamma) * (1 - gamma / gamma_prev)
    direction = (x_t - jnp.sqrt(gamma) * x0) / jnp.sqrt(1 - gamma)
    kept = jnp.sqrt(jnp.maximum(1 - gamma_prev - variance, 0))
    return jnp.sqrt(gamma_prev) * x0 + kept * direction + jnp.sqrt(variance) * noise


def _without_repeats(logits: Float[Array, "B L V"], rules: Rules) -> Float[Array, "B L V"]:
    """Going from left to right, bars each word that would repeat a pair among the likeliest words before it."""

    def choose(tokens: Int[Array, "B L"], place: Array) -> tuple[Array, Array]:
        allowed = rules.allowed(logits[:, place], tokens, place)
        return tokens.at[:, place].set(argmax(allowed)), allowed

    return jax.lax.scan(choose, jnp.full(logits.shape[:2], PAD), jnp.arange(logits.shape[1]))[1].swapaxes(0, 1)


def reverse_chain(
    denoise: Denoise,
    vectors: Float[Array, "V D"],
    gammas: Float[Array, " T"],
    keys: PRNGKeyArray,
    rules: Rules,
    *,
    steps: int,
    eta: float | None,
    nearest: bool,
    temperature: float,
) -> Candidates:
    last = len(gammas) - 1
    times = jnp.asarray(np.linspace(last, 0, min(steps, last) + 1).round(), jnp.int32)
    barred = rules.barred(len(vectors), jnp.arange(rules.max_tokens))

    def noise(t: Array) -> Float[Array, "B L D"]:
        shape = (rules.max_tokens, vectors.shape[1])
        return jax.vmap(lambda key: jax.random.normal(jax.random.fold_in(key, t), shape))(keys)

    def advance(x_t: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        t, t_prev = pair
        # The model predicts a word from the words before it, so the word's own noisy vector is weighed in here.
        logits = denoise(x_t, jnp.full(len(keys), t)) / temperature + log_likelihood(x_t, gammas[t], vectors)
        logits = _without_repeats(logits, rules) if rules.block_repeats else jnp.where(barred, NEG_INF, logits)
        words = argmax(logits)
        x0 = vectors[words] if nearest else jax.nn.softmax(logits) @ vectors
        return reverse_step(x_t, x0, gammas[t], gammas[t_prev], noise(t_prev), eta), words

    tokens = jax.lax.scan(advance, noise(jnp.asarray(last)), (times[:-1], times[1:]))[1][-1]
    ends = tokens == rules.eos
    return Candidates(jnp.where(jnp.cumsum(ends, 1) - ends > 0, PAD, tokens)[:, None], jnp.zeros((len(keys), 1)))
