"""Optimisers: one for a model's parameters, and one that touches only a batch's rows of the ID tables."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from exrec_jax.config.schema import Optimizer, TrainConfig


def learning_rate_schedule(train: TrainConfig, steps_per_epoch: int) -> optax.Schedule:
    """Warm-up and decay, as a factor on the rate. `max_steps` cuts training short and does not change this."""
    total = train.max_epochs * steps_per_epoch

    def factor(step: Any) -> Any:
        rising = jnp.minimum((step + 1) / (train.warmup_steps + 1), 1)
        return rising * jnp.maximum(1 - step / total, 0) if train.decay == "linear" else rising

    return factor


def make_optimizer(kind: Optimizer, weight_decay: float, schedule: optax.Schedule) -> optax.GradientTransformation:
    """The rate itself is state, which the host sets with `with_learning_rate`."""

    def build(learning_rate: Any) -> optax.GradientTransformation:
        # Biases and norms' scales are left out of weight decay.
        decay = optax.add_decayed_weights(weight_decay, lambda tree: jax.tree.map(lambda x: x.ndim > 1, tree))
        return optax.chain(
            optax.scale_by_adam() if kind == "adamw" else optax.identity(),
            decay if weight_decay else optax.identity(),
            optax.scale_by_schedule(lambda step: -learning_rate * schedule(step)),
        )

    return optax.inject_hyperparams(build)(learning_rate=jnp.zeros((), jnp.float32))


def with_learning_rate(state: Any, rate: Array) -> Any:
    return state._replace(hyperparams={**state.hyperparams, "learning_rate": rate})


def merge_repeats(ids: Int[Array, " B"], gradient: Float[Array, "B D"], absent: int) -> tuple[Array, Array]:
    """Sums the gradients of a repeated ID at its first place, and sets its other places to `absent`."""
    first = jnp.argmax(ids[:, None] == ids, 1)
    return jnp.where(first == jnp.arange(len(ids)), ids, absent), jax.ops.segment_sum(gradient, first, len(ids))


def update_rows(
    optimizer: optax.GradientTransformation, table: Array, state: Any, ids: Int[Array, " B"], gradient: Array
) -> tuple[Array, Any]:
    """Steps the rows `ids`, which are distinct or out of range. Under SGD this equals a step of the whole table."""

    def take(x: Array) -> Array:
        return x.at[ids].get(mode="clip") if x.ndim == 2 else x

    def put(whole: Array, part: Array) -> Array:
        return whole.at[ids].set(part, mode="drop") if whole.ndim == 2 else part

    updates, touched = optimizer.update(gradient, jax.tree.map(take, state), take(table))
    return put(table, take(table) + updates), jax.tree.map(put, state, touched)
