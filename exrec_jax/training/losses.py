"""A model's mean loss terms on held-out rows."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from exrec_jax.data.batching.batches import Budget, Condition, Conditions, Target, Targets, deal
from exrec_jax.models.interface import Terms
from exrec_jax.models.network import Network, Weights, mean_terms
from exrec_jax.nn import backend, sharding
from exrec_jax.nn.packing import choose_budget
from exrec_jax.training.blocks import in_blocks, prefetched, scan_part

# With this much room to spare, the test split usually fits the program that was compiled for the validation split.
_SPARE = 1.04
_BATCHES_IN_A_BLOCK = 32


@functools.lru_cache(maxsize=8)
def _program(network: Network, mesh: Any, choices: backend.Backend) -> Any:
    def held_out_loss(weights: Weights, block: tuple[Condition, Target], first: jax.Array, count: jax.Array) -> Terms:
        whole = weights.gathered(mesh)

        def of_batch(number: jax.Array, batch: tuple[Condition, Target]) -> tuple[jax.Array, Terms]:
            call, condition = network.bind(whole, batch[0])
            # The noise is the same at every validation, since the result drives the learning rate.
            return number + 1, call("loss", condition, batch[1], jax.random.key(number), False)

        return scan_part(of_batch, first, block, 0, count)[1]

    return backend.jit(held_out_loss, out_shardings=sharding.replicated(mesh))


class LossMeter:
    def __init__(self, network: Network, mesh: Any, batch_size: int) -> None:
        self._mesh, self._batch_size = mesh, -(-batch_size // mesh.size) * mesh.size
        self._budget: Budget | None = None
        self.program = _program(network, mesh, backend.current())

    def on_host(self, conditions: Conditions, targets: Targets) -> Iterator[tuple[tuple[Condition, Target], int]]:
        """Returns this host's rows of each block, with the number of its batches that are real."""
        batches = deal((targets.lengths(), conditions.history_lengths()), self._batch_size, np.random.default_rng(0))
        needed = choose_budget(batches, self._mesh.size, conditions, targets)
        budget = self._budget = (self._budget or needed.widened(_SPARE, _SPARE)).covering(needed)
        blocks = in_blocks(sharding.own_rows(batches, self._mesh), _BATCHES_IN_A_BLOCK)
        return (((conditions.take(rows, budget), targets.take(rows)), count) for rows, count in blocks)

    def __call__(self, weights: Weights, conditions: Conditions, targets: Targets) -> dict[str, float]:
        """Returns each term's mean. "inference_text" is the text's loss as generation meets it."""
        terms, blocks = [], self.on_host(conditions, targets)
        sent = ((sharding.put_batch(block, self._mesh, axis=1), count) for block, count in blocks)
        for number, (block, count) in enumerate(prefetched(sent)):
            terms.append(jax.device_get(self.program(weights, block, np.uint32(number * _BATCHES_IN_A_BLOCK), count)))
        means = mean_terms(terms)
        return {"inference_text": means["text"], **means}
