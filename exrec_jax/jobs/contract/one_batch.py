"""Checks of a model that has learned one batch by heart. Each returns what is wrong, or None."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from exrec_jax import sharding
from exrec_jax.batching.batches import NO_ROW, Budget, Condition, Target, budget_for
from exrec_jax.batching.tokenizers import PAD
from exrec_jax.errors import InputError
from exrec_jax.jobs.contract.parts import Parts
from exrec_jax.models.interface import Term
from exrec_jax.models.network import Network, Weights
from exrec_jax.models.terms import mean_terms

_STEPS = 200
_ROWS = np.arange(8)
_IDS = 4
_TOLERANCE = 1e-4
_LEAST_RISE = 1.1


@functools.partial(jax.jit, static_argnums=0)
def _text_losses(network: Network, weights: Weights, condition: Condition, target: Target) -> tuple[Any, Any]:
    """Returns each row's loss by cached steps, and the batch's by teacher forcing."""
    call, condition = network.bind(weights, condition)
    memory, carry = call("start", condition)

    def advance(state: Any, word: jax.Array) -> tuple[Any, jax.Array]:
        logits, carry = call("step", memory, *state)
        loss = -jnp.take_along_axis(jax.nn.log_softmax(logits), word[:, None], 1)[:, 0]
        return (carry, jnp.maximum(word, 0)), jnp.where(word >= 0, loss, 0)

    cached = jax.lax.scan(advance, (carry, jnp.full(len(target.words), network.dimensions.bos)), target.words.T)[1]
    terms = call("loss", condition, target, jax.random.key(0), False)
    return cached.sum(0), terms.get("inference_text", terms["text"]).total


def _check_terms(parts: Parts) -> None:
    """The trainer would meet these mistakes deep in its own code."""

    def loss(weights: Weights, condition: Condition, target: Target) -> Any:
        call, condition = parts.network.bind(weights, condition)
        return call("loss", condition, target, jax.random.key(0), False)

    terms = jax.eval_shape(loss, parts.network.shapes, *parts.batch(_ROWS))
    named = {name for stage in parts.config.model.stages() for name in (*stage.weights, *stage.validation_weights)}
    for name in sorted(named | {"text"}):
        term = terms.get(name) if isinstance(terms, dict) else None
        if not isinstance(term, Term) or term.total.shape or term.count.shape:
            raise InputError(f"The model's loss must return a dict in which {name!r} is a Term of two scalars.")


def _crossed_batch(parts: Parts) -> tuple[Condition, Target]:
    """Returns training rows that only both IDs tell apart: four users by four items, with the rest made alike."""
    condition, target = next(parts.feed.on_host(0, 0, 1))
    real, places = target.weight > 0, np.arange(target.weight.size, dtype=np.int32).reshape(target.weight.shape)
    # All get the shortest history, so that they fit the batch's budget.
    row = np.where(real, (condition.history != PAD).sum((-2, -1)), np.inf)[0].argmin()
    return condition._replace(
        user=places // _IDS % _IDS + 1,
        item=places % _IDS + 1,
        keywords=np.broadcast_to(condition.keywords[0, row], condition.keywords.shape),
        history=np.where(real[..., None, None], condition.history[0, row], PAD),
    ), target


class Overfitted:
    def __init__(self, parts: Parts, batch: tuple[Condition, Target] | None = None) -> None:
        """Learns a batch in the host's memory: by default, the first of training."""
        _check_terms(parts)
        self.parts, steppers = parts, parts.steppers()
        batch = sharding.put_batch(batch or next(parts.feed.on_host(0, 0, 1)), sharding.make_mesh(), axis=1)
        self.weights = steppers[0].first_weights()
        self.first_weights = jax.tree.map(np.array, self.weights)
        terms = []
        for stepper in steppers:
            state = stepper.begin(self.weights, 0)
            for _ in range(_STEPS):
                state, outcome = stepper.step(state, *batch)
                terms.append(jax.block_until_ready(outcome[0]))
            self.weights = state.weights
        self.first_losses, self.last_losses = mean_terms(terms[:1]), mean_terms(terms[-1:])

    def text_losses(self, condition: Condition, target: Target) -> tuple[np.ndarray, float]:
        cached, forced = _text_losses(self.parts.network, self.weights, condition, target)
        return np.asarray(cached), float(forced)


def overfits(model: Overfitted) -> str | None:
    first, last = model.first_losses, model.last_losses
    for name in ("text", "rating"):
        if name in first and not last[name] < first[name] / 4:
            return (
                f"The {name} loss went from {first[name]:.3g} to {last[name]:.3g}, and must fall to a quarter. "
                "If the model is sound, try another train.learning_rate."
            )
    return None


def moves_every_parameter(model: Overfitted) -> str | None:
    # Without weight decay, only a gradient moves a parameter.
    pairs = zip(jax.tree.leaves_with_path(model.first_weights), jax.tree.leaves(model.weights), strict=True)
    idle = [jax.tree_util.keystr(path, simple=True, separator="/") for (path, old), new in pairs if (old == new).all()]
    return f"These never changed: {', '.join(idle)}. Use them in the loss, or remove them." if idle else None


def steps_as_it_was_taught(model: Overfitted) -> str | None:
    cached, forced = model.text_losses(*model.parts.batch(_ROWS))
    if np.isclose(cached.sum(), forced, _TOLERANCE):
        return None
    return (
        f"The text's loss is {cached.sum():.6g} by `start` and `step`, and {forced:.6g} by `loss`. Look for a word "
        "that sees itself or a later one, for dropout with `train` off, and for a carry that is not passed on."
    )


def ignores_padding_and_neighbours(model: Overfitted) -> str | None:
    parts, rows = model.parts, np.array([3, NO_ROW, 15, NO_ROW, NO_ROW, 5, 11, NO_ROW])
    cached, forced = model.text_losses(*parts.batch(_ROWS))
    budget = budget_for(rows[None], 2, parts.conditions, parts.targets)
    moved, moved_forced = model.text_losses(*parts.batch(rows, budget))
    if not np.allclose(moved[[0, 5]], cached[[3, 5]], _TOLERANCE):
        return "A row's loss changed with the other rows of its batch. Look for a sum or mean over the batch's axis."
    # If the two disagree without padding too, another check says so.
    if np.isclose(cached.sum(), forced, _TOLERANCE) and not np.isclose(moved.sum(), moved_forced, _TOLERANCE):
        return "Rows that only fill a batch changed the loss. Leave out rows of weight 0, and tokens below 0."
    return None


def uses_the_ids(model: Overfitted) -> str | None:
    """Trains anew, since one ID, or a history, is enough to learn an ordinary batch."""
    batch = _crossed_batch(model.parts)
    model = Overfitted(model.parts, batch)
    condition, target = jax.tree.map(lambda x: x[0, _ROWS], batch)
    condition = condition._replace(budget=Budget())
    own = model.text_losses(condition, target)[1]
    of_tables: list[tuple[str, ...]] = [
        (side,) for side in sorted({table.of for table in model.parts.network.tables.values()})
    ]
    for sides in of_tables or [("user", "item")]:
        others = {side: getattr(condition, side) % _IDS + 1 for side in sides}
        loss = model.text_losses(condition._replace(**others), target)[1]
        if not loss > _LEAST_RISE * own:
            return (
                f"With other rows' {' and '.join(sides)} IDs the text's loss went from {own:.3g} to {loss:.3g}, and "
                "must rise by a tenth. See that they reach the decoder."
            )
    return None


CHECKS: dict[str, Callable[[Overfitted], str | None]] = {
    "overfits one batch": overfits,
    "every parameter gets a gradient": moves_every_parameter,
    "decoding agrees with teacher forcing": steps_as_it_was_taught,
    "padding and neighbours change nothing": ignores_padding_and_neighbours,
    "shuffled IDs raise the text loss": uses_the_ids,
}
