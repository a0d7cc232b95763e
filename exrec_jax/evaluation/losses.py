"""A model's mean loss terms on held-out rows."""

import functools
from typing import Any

import jax
import numpy as np

from exrec_jax import sharding
from exrec_jax.batching.batches import Condition, Conditions, Target, Targets, budget_for, deal
from exrec_jax.models.interface import Terms
from exrec_jax.models.network import Network, Weights
from exrec_jax.models.terms import mean_terms


def _terms(network: Network, weights: Weights, condition: Condition, target: Target, number: jax.Array) -> Terms:
    call, condition = network.bind(weights, condition)
    # The noise is the same at every validation, since the result drives the learning rate.
    return call("loss", condition, target, jax.random.key(number), False)


@functools.lru_cache(maxsize=8)
def _compiled_terms(network: Network, mesh: Any) -> Any:
    return jax.jit(functools.partial(_terms, network), out_shardings=sharding.replicated(mesh))


class LossMeter:
    def __init__(self, network: Network, mesh: Any, batch_size: int) -> None:
        self._mesh, self._batch_size = mesh, -(-batch_size // mesh.size) * mesh.size
        self._terms = _compiled_terms(network, mesh)

    def __call__(self, weights: Weights, conditions: Conditions, targets: Targets) -> dict[str, float]:
        """Returns each term's mean. "inference_text" is the text's loss as generation meets it."""
        mesh = self._mesh
        batches = deal((targets.lengths(), conditions.history_lengths()), self._batch_size, np.random.default_rng(0))
        budget, terms = budget_for(batches, mesh.size, conditions, targets), []
        for number, rows in enumerate(sharding.own_rows(batches, mesh)):
            batch = sharding.put_batch((conditions.take(rows, budget), targets.take(rows)), mesh)
            terms.append(self._terms(weights, *batch, np.uint32(number)))
            sharding.keep_pace(terms[-1], mesh)
        means = mean_terms(terms)
        return {"inference_text": means["text"], **means}
