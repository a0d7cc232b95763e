"""A module together with its ID tables: creates their weights, calls it with a batch's rows, and averages its loss."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax.interpreters.partial_eval import dce_jaxpr
from jaxtyping import Array

from exrec_jax.data.batching.batches import Condition, Target
from exrec_jax.models.interface import Dimensions, IdTable, Model, ModelConfig, Terms
from exrec_jax.nn import backend, sharding
from exrec_jax.nn.output import symmetric_uniform

# Tables have a multiple of this many rows, so that they split evenly over devices and keep one shape on any number.
_ROW_MULTIPLE = 128


class Weights(NamedTuple):
    params: dict[str, Any]
    tables: dict[str, Array]
    state: dict[str, Any]

    def gathered(self, mesh: Any) -> "Weights":
        """Within a program, gives each device whole parameters. The ID tables stay split: a batch needs few rows."""
        params = jax.lax.with_sharding_constraint(self.params, sharding.replicated(mesh))
        return self._replace(params=params)


@dataclasses.dataclass(frozen=True)
class Network:
    config: ModelConfig
    dimensions: Dimensions
    dtype: str = "float32"

    @functools.cached_property
    def module(self) -> Model:
        return self.config.build(self.dimensions, backend.resolve_dtype(self.dtype))

    @functools.cached_property
    def tables(self) -> dict[str, IdTable]:
        return self.config.tables(self.dimensions)

    @functools.partial(jax.jit, static_argnums=0)
    def _initialise(self, seed: Array) -> Weights:
        key, tables = jax.random.key(seed), {}
        for number, (name, table) in enumerate(self.tables.items(), 1):
            ids = self.dimensions.users if table.of == "user" else self.dimensions.items
            shape = (-(-ids // _ROW_MULTIPLE) * _ROW_MULTIPLE, table.width)
            tables[name] = symmetric_uniform(table.limit)(jax.random.fold_in(key, number), shape)
        whole, real = functools.partial(jnp.zeros, dtype=jnp.int32), jnp.ones(1)
        keywords, history = whole((1, self.dimensions.keyword_tokens)), whole((1, 2, 2))
        condition = Condition(whole(1), whole(1), real, real > 0, keywords, history, whole(1))
        condition = condition._replace(vectors=self.look_up(tables, condition))
        variables = self.module.init(key, condition, Target(whole((1, 2)), real, real), key, True, method="loss")
        return Weights(dict(variables["params"]), tables, dict(variables.get("state", {})))

    @property
    def shapes(self) -> Weights:
        return Network._initialise.eval_shape(self, np.uint32(0))

    def create(self, seed: int, given: dict[str, Any]) -> Weights:
        """Returns weights in the host's memory: random ones, but for the parameters that are `given`.

        The initialisers run one operation at a time, so that each shape compiles once. As one program they would
        compile a random generator for every parameter, which takes longer than compiling the training step.
        """
        program, shapes = Network._initialise.trace(self, np.uint32(0)).jaxpr, self.shapes
        flat, given = traverse_util.flatten_dict(shapes.params), traverse_util.flatten_dict(given)
        drawn = jax.tree.map(lambda _: True, shapes)
        drawn = drawn._replace(params=traverse_util.unflatten_dict({path: path not in given for path in flat}))
        needed = dce_jaxpr(program.jaxpr, jax.tree.leaves(drawn), instantiate=True)[0]
        with jax.default_device(sharding.host_device()):
            leaves = iter(jax.core.eval_jaxpr(needed, program.consts, np.uint32(seed)))
        weights = jax.tree.map(lambda is_drawn: next(leaves) if is_drawn else None, drawn)
        return weights._replace(params=traverse_util.unflatten_dict(traverse_util.flatten_dict(weights.params) | given))

    def look_up(self, tables: dict[str, Array], condition: Condition) -> dict[str, Array]:
        return {name: tables[name][getattr(condition, table.of)] for name, table in self.tables.items()}

    def bind(self, weights: Weights, condition: Condition) -> tuple[Any, Condition]:
        """Returns `call(method, *arguments)` on fixed weights, and the condition with its ID vectors."""

        def call(method: Any, *arguments: Any) -> Any:
            return self.module.apply({"params": weights.params, "state": weights.state}, *arguments, method=method)

        return call, condition._replace(vectors=self.look_up(weights.tables, condition))


def weighted(means: Mapping[str, Any], weights: Mapping[str, float]) -> Any:
    return sum(weight * means[name] for name, weight in weights.items())


def mean_terms(batches: list[Terms]) -> dict[str, float]:
    """Fetches the terms of several batches from the devices, and divides their sums by their counts."""
    sums = jax.tree.map(lambda *parts: np.sum(parts, dtype=np.float64), *jax.device_get(batches))
    return {name: float(term.total / max(term.count, 1)) for name, term in sums.items()}
