"""The training state, its optimisers, and the compiled steps that advance it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import traverse_util
from jaxtyping import Array, Float, Int

from exrec_jax.config.schema import NetworkConfig, Optimizer, TrainConfig
from exrec_jax.data.batching.batches import Condition, Target
from exrec_jax.models.interface import Stage, Terms
from exrec_jax.models.network import Network, Weights, weighted
from exrec_jax.nn import backend, sharding
from exrec_jax.nn.pretrained import families
from exrec_jax.training.blocks import scan_part

_READ_ON_HOST = ("max_steps", "learning_rate", "plateau_", "checkpoint_", "log_", "tensorboard", "profile")
# An array up to this size takes a GPU less time to read than a kernel takes to start.
_SMALL = 2**18


@functools.lru_cache(maxsize=8)
def _programs_for(*recipe: Any) -> dict[str, Any]:
    """Returns the place where steppers of one recipe share their jitted functions."""
    return {}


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


def clip_by_global_norm(gradients: Any, limit: float | None, few_kernels: bool) -> tuple[Any, Float[Array, ""]]:
    """Also returns the norm. With `few_kernels`, a GPU starts far fewer than two or three kernels for each array."""
    parts = jax.tree.leaves(gradients)
    if few_kernels and (small := [x.ravel() for x in parts if x.size <= _SMALL]):
        parts = [jnp.concatenate(small), *(x for x in parts if x.size > _SMALL)]
    norm = optax.tree.norm(parts)
    if limit is None:
        return gradients, norm
    factor = limit / jnp.maximum(norm, limit)
    if not few_kernels:
        return optax.tree.scale(factor, gradients), norm
    # XLA updates several arrays in one kernel if they share an input that is no scalar.
    widths = sorted({x.shape[-1:] for x in jax.tree.leaves(gradients)})
    factors = {width: jax.lax.optimization_barrier(jnp.full(width, factor)) for width in widths}
    return jax.tree.map(lambda x: x * factors[x.shape[-1:]], gradients), norm


class TrainState(NamedTuple):
    step: jax.Array
    seed: jax.Array
    weights: Weights
    optimizer: Any
    table_optimizers: dict[str, Any]


def _with_params(state: TrainState, flat: dict[str, Any]) -> TrainState:
    return state._replace(weights=state.weights._replace(params=traverse_util.unflatten_dict(flat, sep="/")))


class Stepper:
    """Trains one stage. Frozen parameters get no gradient and no optimiser state.

    Training calls `steps`, on a part of a block. `step` is the body of its loop, for counting what one step does.
    """

    def __init__(self, config: NetworkConfig, network: Network, stage: Stage, steps_per_epoch: int, mesh: Any) -> None:
        self._config, self._network, self._stage, self._mesh = config, network, stage, mesh
        train = config.train
        self.schedule = learning_rate_schedule(train, steps_per_epoch)
        self._optimizer = make_optimizer(train.optimizer, train.weight_decay, self.schedule)
        table_kind = train.table_optimizer or train.optimizer
        self._table_optimizer = make_optimizer(table_kind, train.table_weight_decay, self.schedule)
        shapes = jax.eval_shape(self._first_state, network.shapes, 0, 0)
        self._shardings = sharding.state_shardings(shapes, mesh, config.sharding.mode == "fsdp")
        self.abstract_state: TrainState = sharding.with_shardings(shapes, self._shardings)
        # Tracing takes seconds, so a process that trains again, to resume or with another seed, reuses its programs.
        compiled_in = {name: value for name, value in vars(train).items() if not name.startswith(_READ_ON_HOST)}
        recipe = repr((stage, steps_per_epoch, compiled_in))
        self._programs = _programs_for(network, recipe, config.sharding, mesh, backend.current())
        self.step = self._jit(self._training_step, (self._shardings, sharding.replicated(mesh)))
        self.steps = self._jit(self._training_steps, (self._shardings, sharding.replicated(mesh)))
        self.first_state = self._jit(self._first_state, self._shardings)

    def _jit(self, function: Callable[..., Any], shardings: Any) -> Any:
        program = backend.jit(function, out_shardings=shardings, donate_argnums=0)
        return self._programs.setdefault(function.__name__, program)

    def first_weights(self) -> Weights:
        """Every host draws the same weights, and gives each of its devices only that device's share."""
        name, shape, given = self._config.model.pretrained_name, self._network.dimensions.pretrained, {}
        if name and shape:
            given = families.load_params(
                name, shape, "bfloat16" if self._network.module.config.lora_rank else "float32"
            )
        return sharding.put(self._network.create(self._config.seed, given), self._shardings.weights)

    def to_store(self, state: TrainState) -> TrainState:
        """Leaves out the parameters that the pretrained model's own files hold."""
        flat, is_fixed = traverse_util.flatten_dict(state.weights.params, sep="/"), self._config.model.is_fixed
        return _with_params(state, {path: value for path, value in flat.items() if not is_fixed(path)})

    def from_stored(self, state: TrainState) -> TrainState:
        if len(jax.tree.leaves(state)) == len(jax.tree.leaves(self.abstract_state)):
            return state
        first, stored = (traverse_util.flatten_dict(w.params, sep="/") for w in (self.first_weights(), state.weights))
        return _with_params(state, first | stored)

    def begin(self, weights: Weights, step: int) -> TrainState:
        return self.with_scale(self.first_state(weights, step, self._config.seed), 1.0)

    def with_scale(self, state: TrainState, scale: float) -> TrainState:
        """Sets both optimisers' rates to the config's, times `scale`."""
        train = self._config.train

        def rated(optimizer: Any, rate: float) -> Any:
            return with_learning_rate(
                optimizer, sharding.put(np.float32(rate * scale), sharding.replicated(self._mesh))
            )

        table_rate = train.table_learning_rate or train.learning_rate
        tables = {name: rated(optimizer, table_rate) for name, optimizer in state.table_optimizers.items()}
        return state._replace(optimizer=rated(state.optimizer, train.learning_rate), table_optimizers=tables)

    def _trainable(self, kind: str, arrays: dict[str, Any]) -> dict[str, Any]:
        def trains(path: str) -> bool:
            return not (f"{kind}/{path}".startswith(self._stage.frozen) or self._config.model.is_fixed(path))

        return {path: value for path, value in traverse_util.flatten_dict(arrays, sep="/").items() if trains(path)}

    def _learning_rate_share(self, path: str) -> float:
        model = self._config.model
        return (
            self._config.train.pretrained_rate_share if model.is_pretrained(path) else model.learning_rate_share(path)
        )

    def _first_state(self, weights: Weights, step: Any, seed: Any) -> TrainState:
        tables = {name: self._table_optimizer.init(x) for name, x in self._trainable("tables", weights.tables).items()}
        optimizer = self._optimizer.init(self._trainable("params", weights.params))
        return TrainState(jnp.asarray(step, jnp.int32), jnp.asarray(seed, jnp.int32), weights, optimizer, tables)

    def _gradients(self, state: TrainState, condition: Condition, target: Target) -> tuple[Any, Any, Any, Terms]:
        """Returns gradients for the parameters and for each row's ID vectors, the model's new state, and the terms."""
        network, weights = self._network, state.weights.gathered(self._mesh)
        every = traverse_util.flatten_dict(weights.params, sep="/")
        trainable = self._trainable("params", weights.params)
        keys = jax.random.split(jax.random.fold_in(jax.random.key(state.seed), state.step + 2**20), len(target.weight))
        batch = (condition._replace(vectors=network.look_up(weights.tables, condition)), target, keys)

        def run(params: Any, vectors: Any, model_state: Any, part: Any) -> tuple[Terms, Any]:
            variables = {"params": traverse_util.unflatten_dict(every | params, sep="/"), "state": model_state}
            arguments = (part[0]._replace(vectors=vectors), *part[1:], True)
            terms, changed = network.module.apply(variables, *arguments, method="loss", mutable="state")
            return terms, changed.get("state", {})  # type: ignore[return-value]

        def part_gradients(counts: Any, model_state: Any, part: Any) -> tuple[Any, tuple[Any, Terms]]:
            def objective(params: Any, vectors: Any) -> tuple[jax.Array, tuple[Any, Terms]]:
                terms, after = run(params, vectors, model_state, part)
                totals = counts or {name: term.count for name, term in terms.items()}
                means = {name: term.total / jnp.maximum(totals[name], 1) for name, term in terms.items()}
                return weighted(means, self._stage.weights), (after, terms)

            return jax.grad(objective, (0, 1), has_aux=True)(trainable, part[0].vectors)

        if len(keys) == 1:
            whole = jax.tree.map(lambda x: x[0], batch)
            (param_grads, vector_grads), (after, terms) = part_gradients(None, weights.state, whole)
            return param_grads, vector_grads, after, terms
        # Each part is divided by the whole batch's counts. They need no parameters, so the compiler drops this pass.
        counted = jax.vmap(lambda part: run(trainable, part[0].vectors, weights.state, part)[0])(batch)
        counts = {name: term.count.sum() for name, term in counted.items()}

        def accumulate(carry: tuple[Any, Any], part: Any) -> tuple[tuple[Any, Any], tuple[Any, Terms]]:
            (param_grads, vector_grads), (after, terms) = part_gradients(counts, carry[1], part)
            return (jax.tree.map(jnp.add, carry[0], param_grads), after), (vector_grads, terms)

        zeros = jax.tree.map(jnp.zeros_like, trainable)
        (param_grads, after), (vector_grads, terms) = jax.lax.scan(accumulate, (zeros, weights.state), batch)
        return param_grads, vector_grads, after, jax.tree.map(functools.partial(jnp.sum, axis=0), terms)

    def _training_steps(self, state: TrainState, block: Any, start: Any, stop: Any) -> tuple[TrainState, Any]:
        """Takes the steps of `block[start:stop]`. Returns the new state, and each place's terms and gradient norm."""

        def step(before: TrainState, batch: tuple[Condition, Target]) -> tuple[TrainState, Any]:
            after, outcome = self._training_step(before, *batch)
            return jax.lax.with_sharding_constraint(after, self._shardings), outcome

        return scan_part(step, state, block, start, stop)

    def _training_step(self, state: TrainState, condition: Condition, target: Target) -> tuple[TrainState, Any]:
        """Takes [accumulation_steps, rows, ...] arrays. Returns the new state, the loss terms and the gradient norm."""
        weights, clip = state.weights, self._config.train.clip_norm
        param_grads, vector_grads, model_state, terms = self._gradients(state, condition, target)
        # Each device needs only the sum of its own share, so the compiler can scatter the gradients as it reduces.
        shares = self._trainable("params", self._shardings.weights.params)
        param_grads = jax.lax.with_sharding_constraint(param_grads, shares)
        ids, row_grads = {}, {}
        for name in state.table_optimizers:
            absent = len(weights.tables[name])
            asked = jnp.where(target.weight > 0, getattr(condition, self._network.tables[name].of), absent).reshape(-1)
            ids[name], row_grads[name] = merge_repeats(asked, vector_grads[name].reshape(len(asked), -1), absent)
        # Joining arrays that are split over the devices would gather them.
        few_kernels = backend.current().shares_shapes and self._config.sharding.mode != "fsdp"
        (param_grads, row_grads), norm = clip_by_global_norm((param_grads, row_grads), clip, few_kernels)
        trainable = self._trainable("params", weights.params)
        updates, optimizer = self._optimizer.update(param_grads, state.optimizer, trainable)
        updates = {path: update * self._learning_rate_share(path) for path, update in updates.items()}
        params = traverse_util.flatten_dict(weights.params, sep="/") | optax.apply_updates(trainable, updates)
        tables, table_optimizers = dict(weights.tables), {}
        for name, before in state.table_optimizers.items():
            stepped = update_rows(self._table_optimizer, tables[name], before, ids[name], row_grads[name])
            tables[name], table_optimizers[name] = stepped
        weights = Weights(traverse_util.unflatten_dict(params, sep="/"), tables, model_state)
        return TrainState(state.step + 1, state.seed, weights, optimizer, table_optimizers), (terms, norm)
