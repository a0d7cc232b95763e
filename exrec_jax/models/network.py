"""A module together with its ID tables: creates their weights and calls the module with a batch's rows."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from exrec_jax.batching.batches import Condition, Target
from exrec_jax.layers.output import symmetric_uniform
from exrec_jax.models.interface import Dimensions, IdTable, Model, ModelConfig

# Tables have a multiple of this many rows, so that they split evenly over devices and keep one shape on any number.
_ROW_MULTIPLE = 128


class Weights(NamedTuple):
    params: dict[str, Any]
    tables: dict[str, Array]
    state: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Network:
    config: ModelConfig
    dimensions: Dimensions
    dtype: str = "float32"

    @functools.cached_property
    def module(self) -> Model:
        return self.config.build(self.dimensions, self.dtype)

    @functools.cached_property
    def tables(self) -> dict[str, IdTable]:
        return self.config.tables(self.dimensions)

    @functools.partial(jax.jit, static_argnums=0)
    def create(self, key: PRNGKeyArray) -> Weights:
        """Returns random weights; pretrained ones are laid over them afterwards."""
        tables = {}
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
        return jax.eval_shape(self.create, jax.random.key(0))

    def look_up(self, tables: dict[str, Array], condition: Condition) -> dict[str, Array]:
        return {name: tables[name][getattr(condition, table.of)] for name, table in self.tables.items()}

    def bind(self, weights: Weights, condition: Condition) -> tuple[Any, Condition]:
        """Returns `call(method, *arguments)` on fixed weights, and the condition with its ID vectors."""

        def call(method: Any, *arguments: Any) -> Any:
            return self.module.apply({"params": weights.params, "state": weights.state}, *arguments, method=method)

        return call, condition._replace(vectors=self.look_up(weights.tables, condition))
