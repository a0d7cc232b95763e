"""Training batches as a pure function of seed, stage and epoch, so that the data's position is just a step number."""

import concurrent.futures
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from exrec_jax.config.schema import Config
from exrec_jax.data.batching.batches import Budget, Condition, Conditions, Target, Targets, deal
from exrec_jax.data.batching.history import UNKNOWN
from exrec_jax.nn import sharding
from exrec_jax.nn.packing import choose_budget
from exrec_jax.system.errors import InputError


class Feed:
    """`plain` holds the same rows without keywords, for a model that is trained with them dropped at random."""

    def __init__(
        self, config: Config, conditions: Conditions, plain: Conditions | None, targets: Targets, mesh: Any
    ) -> None:
        self._config, self._mesh = config, mesh
        self._conditions, self._plain, self._targets = conditions, plain, targets
        self.steps_per_epoch = -(-len(conditions) // config.train.batch_size)
        # Room beyond the first epoch's needs lets later epochs use the same compiled step.
        self._usual = self._epoch(0, 0)[2].widened(history=1.015)

    def _epoch(self, stage: int, epoch: int) -> tuple[Conditions, np.ndarray, Budget]:
        train, conditions = self._config.train, self._conditions
        random = np.random.default_rng([self._config.seed, stage, epoch])
        drop_user, drop_item, drop_keywords = random.random((3, len(conditions)), np.float32)
        if self._plain is not None:
            conditions = conditions.mixed_with(self._plain, drop_keywords < self._config.model.keyword_dropout)
        conditions = dataclasses.replace(
            conditions,
            user=np.where(drop_user < train.id_dropout, UNKNOWN, conditions.user),
            item=np.where(drop_item < train.id_dropout, UNKNOWN, conditions.item),
        )
        if train.condition_dropout:
            conditions = conditions.for_anyone(random.random(len(conditions)) < train.condition_dropout)
        batches = deal((self._targets.lengths(), conditions.history_lengths()), train.batch_size, random)
        batches = batches.reshape(len(batches), train.accumulation_steps, -1)
        needed = choose_budget(batches.reshape(-1, batches.shape[-1]), self._mesh.size, conditions, self._targets)
        return conditions, batches, needed

    def batches(self, stage: int, start: int, stop: int) -> Iterator[tuple[Condition, Target]]:
        """Yields the stage's batches from step `start` to `stop`, each prepared while the one before it runs."""
        source = (sharding.put_batch(batch, self._mesh, axis=1) for batch in self.on_host(stage, start, stop))
        with concurrent.futures.ThreadPoolExecutor(1) as worker:
            waiting = worker.submit(next, source, None)
            while (batch := waiting.result()) is not None:
                waiting = worker.submit(next, source, None)
                yield batch

    def on_host(self, stage: int, start: int, stop: int) -> Iterator[tuple[Condition, Target]]:
        """Yields this host's rows of the same batches."""
        length = self.steps_per_epoch
        for epoch in range(start // length, -(-stop // length)):
            conditions, batches, needed = self._epoch(stage, epoch)
            budget = self._usual.covering(needed)
            for rows in sharding.own_rows(batches, self._mesh)[max(start - epoch * length, 0) : stop - epoch * length]:
                yield conditions.take(rows, budget), self._targets.take(rows)


def check_batch_size(config: Config, devices: int) -> None:
    train = config.train
    parts = devices * train.accumulation_steps
    if train.batch_size % parts:
        raise InputError(
            f"train.batch_size ({train.batch_size}) must be a multiple of the devices ({devices}) times "
            f"train.accumulation_steps ({train.accumulation_steps}). "
            f"Try --set train.batch_size={-(-train.batch_size // parts) * parts}."
        )
