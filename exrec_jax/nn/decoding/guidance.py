"""Classifier-free guidance (Ho and Salimans, 2022): favours words that are likelier for this pair than for anyone."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from exrec_jax.nn.decoding.search import Step

# A word more than this many nats below the likeliest gains nothing, or guidance would bring up rare nonsense.
_PLAUSIBLE = 2.0


def guided(step: Step, strength: float) -> Step:
    """Returns a step whose memory and carry are pairs: for the request, and for an unknown user and item."""

    def both(memory: Any, carry: Any, token: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Any]:
        logits, carry = zip(*(step(*part, token) for part in zip(memory, carry, strict=True)), strict=True)
        conditional, unconditional = map(jax.nn.log_softmax, logits)
        contrast = conditional - unconditional
        plausible = conditional >= conditional.max(-1, keepdims=True) - _PLAUSIBLE
        return conditional + strength * jnp.where(plausible, contrast, jnp.minimum(contrast, 0)), carry

    return both
