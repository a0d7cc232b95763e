"""Checks of a model that has learned one batch by heart. Each returns what is wrong, or None."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from exrec_jax.data.batching.batches import NO_ROW, Budget, Condition, Target, budget_for
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.models.interface import Term, Terms
from exrec_jax.models.network import Network, Weights, mean_terms
from exrec_jax.nn import sharding
from exrec_jax.system.errors import InputError
from exrec_jax.training.trainer import Trainer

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


def validation_batch(trainer: Trainer, rows: ArrayLike, budget: Budget | None = None) -> tuple[Condition, Target]:
    conditions, targets = trainer.validation
    return conditions.take(np.array(rows), budget or Budget()), targets.take(np.array(rows))


def _check_terms(trainer: Trainer) -> None:
    """The trainer would meet these mistakes deep in its own code."""

    def loss(weights: Weights, condition: Condition, target: Target) -> Any:
        call, condition = trainer.network.bind(weights, condition)
        return call("loss", condition, target, jax.random.key(0), False)

    terms = jax.eval_shape(loss, trainer.network.shapes, *validation_batch(trainer, _ROWS))
    named = {name for stage in trainer.config.model.stages() for name in (*stage.weights, *stage.validation_weights)}
    for name in sorted(named | {"text"}):
        term = terms.get(name) if isinstance(terms, dict) else None
        if not isinstance(term, Term) or term.total.shape or term.count.shape:
            raise InputError(f"The model's loss must return a dict in which {name!r} is a Term of two scalars.")


def _crossed_batch(trainer: Trainer) -> tuple[Condition, Target]:
    """Returns training rows that only both IDs tell apart: four users by four items, with the rest made alike."""
    condition, target = next(trainer.feed.on_host(0, 0, 1))
    real, places = target.weight > 0, np.arange(target.weight.size, dtype=np.int32).reshape(target.weight.shape)
    # All get the shortest history, so that they fit the batch's budget.
    row = np.where(real, (condition.history != PAD).sum((-2, -1)), np.inf)[0].argmin()
    return condition._replace(
        user=places // _IDS % _IDS + 1,
        item=places % _IDS + 1,
        keywords=np.broadcast_to(condition.keywords[0, row], condition.keywords.shape),
        history=np.where(real[..., None, None], condition.history[0, row], PAD),
    ), target


def _learn(trainer: Trainer, first: Weights, batch: tuple[Condition, Target]) -> Iterator[tuple[Weights, Terms]]:
    """Repeats a batch through every stage. Yields each step's weights, which last until the next, and its terms."""
    # A step takes over its input's memory, so it gets a copy.
    weights = jax.device_put(jax.tree.map(np.array, first), sharding.replicated(trainer.mesh))
    block = jax.tree.map(lambda x: np.stack([x] * trainer.feed.block_length), batch)
    block = sharding.put_batch(block, trainer.mesh, axis=2)
    for stepper in trainer.steppers():
        state = stepper.begin(weights, 0)
        for _ in range(_STEPS):
            state, (terms, _) = stepper.steps(state, block, 0, 1)
            weights = state.weights
            yield weights, jax.block_until_ready(terms)


class Overfitted:
    """A model that has learned the first batch of training."""

    def __init__(self, trainer: Trainer) -> None:
        _check_terms(trainer)
        self.trainer, self.first_weights = trainer, jax.tree.map(np.array, trainer.steppers()[0].first_weights())
        first, *_, last = _learn(trainer, self.first_weights, next(trainer.feed.on_host(0, 0, 1)))
        self.weights, self.first_losses, self.last_losses = last[0], mean_terms([first[1]]), mean_terms([last[1]])

    def text_losses(self, condition: Condition, target: Target) -> tuple[np.ndarray, float]:
        cached, forced = _text_losses(self.trainer.network, self.weights, condition, target)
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
    config = model.trainer.config.model
    frozen = [stage.frozen for stage in config.stages()]
    idle = [path for path in idle if not all(map(path.startswith, frozen))]
    idle = [path for path in idle if not config.is_fixed(path.removeprefix("params/"))]
    return f"These never changed: {', '.join(idle)}. Use them in the loss, or remove them." if idle else None


def steps_as_it_was_taught(model: Overfitted) -> str | None:
    cached, forced = model.text_losses(*validation_batch(model.trainer, _ROWS))
    if np.isclose(cached.sum(), forced, _TOLERANCE):
        return None
    return (
        f"The text's loss is {cached.sum():.6g} by `start` and `step`, and {forced:.6g} by `loss`. Look for a word "
        "that sees itself or a later one, for dropout with `train` off, and for a carry that is not passed on."
    )


def ignores_padding_and_neighbours(model: Overfitted) -> str | None:
    trainer, rows = model.trainer, np.array([3, NO_ROW, 15, NO_ROW, NO_ROW, 5, 11, NO_ROW])
    cached, forced = model.text_losses(*validation_batch(trainer, _ROWS))
    budget = budget_for(rows[None], 2, *trainer.validation)
    moved, moved_forced = model.text_losses(*validation_batch(trainer, rows, budget))
    if not np.allclose(moved[[0, 5]], cached[[3, 5]], _TOLERANCE):
        return "A row's loss changed with the other rows of its batch. Look for a sum or mean over the batch's axis."
    # If the two disagree without padding too, another check says so.
    if np.isclose(cached.sum(), forced, _TOLERANCE) and not np.isclose(moved.sum(), moved_forced, _TOLERANCE):
        return "Rows that only fill a batch changed the loss. Leave out rows of weight 0, and tokens below 0."
    return None


def _deafness(network: Network, weights: Weights, condition: Condition, target: Target) -> str | None:
    own = float(_text_losses(network, weights, condition, target)[1])
    of_tables: list[tuple[str, ...]] = [(side,) for side in sorted({table.of for table in network.tables.values()})]
    for sides in of_tables or [("user", "item")]:
        others = {side: getattr(condition, side) % _IDS + 1 for side in sides}
        loss = float(_text_losses(network, weights, condition._replace(**others), target)[1])
        if not loss > _LEAST_RISE * own:
            return (
                f"With other rows' {' and '.join(sides)} IDs the text's loss went from {own:.3g} to {loss:.3g}, and "
                "must rise by a tenth. See that they reach the decoder."
            )
    return None


def uses_the_ids(model: Overfitted) -> str | None:
    """Trains anew, and only until it passes, since one ID or a history is enough to learn an ordinary batch."""
    batch, breach = _crossed_batch(model.trainer), None
    condition, target = jax.tree.map(lambda x: x[0, _ROWS], batch)
    for weights, _ in itertools.islice(_learn(model.trainer, model.first_weights, batch), 9, None, 10):
        if not (breach := _deafness(model.trainer.network, weights, condition._replace(budget=Budget()), target)):
            break
    return breach


CHECKS: dict[str, Callable[[Overfitted], str | None]] = {
    "overfits one batch": overfits,
    "every parameter gets a gradient": moves_every_parameter,
    "decoding agrees with teacher forcing": steps_as_it_was_taught,
    "padding and neighbours change nothing": ignores_padding_and_neighbours,
    "shuffled IDs raise the text loss": uses_the_ids,
}
