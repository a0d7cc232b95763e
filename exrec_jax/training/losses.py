"""A model's mean loss terms on held-out rows."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from exrec_jax.data.batching.batches import Budget, Condition, Conditions, Target, Targets, deal
from exrec_jax.models.interface import Terms
from exrec_jax.models.network import Network, Weights
from exrec_jax.models.terms import mean_terms
from exrec_jax.nn import backend, sharding
from exrec_jax.nn.packing import choose_budget

# With this much room to spare, the test split usually fits the program that was compiled for the validation split.
_SPARE = 1.04


@functools.lru_cache(maxsize=8)
def _program(network: Network, mesh: Any, choices: backend.Backend) -> Any:
    def held_out_loss(weights: Weights, condition: Condition, target: Target, number: jax.Array) -> Terms:
        call, condition = network.bind(weights.gathered(mesh), condition)
        # The noise is the same at every validation, since the result drives the learning rate.
        return call("loss", condition, target, jax.random.key(number), False)

    return backend.jit(held_out_loss, out_shardings=sharding.replicated(mesh))


class LossMeter:
    def __init__(self, network: Network, mesh: Any, batch_size: int) -> None:
        self._mesh, self._batch_size = mesh, -(-batch_size // mesh.size) * mesh.size
        self._budget: Budget | None = None
        self.program = _program(network, mesh, backend.current())

    def on_host(self, conditions: Conditions, targets: Targets) -> Iterator[tuple[Condition, Target]]:
        """Yields this host's rows of each batch."""
        batches = deal((targets.lengths(), conditions.history_lengths()), self._batch_size, np.random.default_rng(0))
        needed = choose_budget(batches, self._mesh.size, conditions, targets)
        budget = self._budget = (self._budget or needed.widened(_SPARE, _SPARE)).covering(needed)
        for rows in sharding.own_rows(batches, self._mesh):
            yield conditions.take(rows, budget), targets.take(rows)

    def __call__(self, weights: Weights, conditions: Conditions, targets: Targets) -> dict[str, float]:
        """Returns each term's mean. "inference_text" is the text's loss as generation meets it."""
        terms = []
        for number, batch in enumerate(self.on_host(conditions, targets)):
            terms.append(self.program(weights, *sharding.put_batch(batch, self._mesh), np.uint32(number)))
            sharding.keep_pace(terms[-1], self._mesh)
        means = mean_terms(terms)
        return {"inference_text": means["text"], **means}
