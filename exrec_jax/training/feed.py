"""Training batches as a pure function of seed, stage and epoch, so that the data's position is just a step number."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from exrec_jax.config.schema import NetworkConfig
from exrec_jax.data.batching.batches import Budget, Condition, Conditions, Dropped, Target, Targets, Tensor, deal
from exrec_jax.nn import backend, sharding
from exrec_jax.nn.packing import choose_budget
from exrec_jax.system.errors import InputError
from exrec_jax.training.blocks import in_blocks, prefetched

Block = tuple[Condition, Target]  # Its arrays are [steps, accumulation_steps, rows, ...].
_MOST_STEPS_IN_A_BLOCK = 256
_MOST_OF_DEVICE_MEMORY = 0.05

jax.tree_util.register_dataclass(Conditions)
jax.tree_util.register_dataclass(Targets)


class TrainingRows(NamedTuple):
    conditions: Conditions
    plain: Conditions | None  # The same without keywords, for a model that is trained with them dropped at random.
    targets: Targets

    def gather(self, rows: Tensor, dropped: Dropped, budget: Budget) -> Block:
        """Runs alike on the host and within a program."""
        plain = None if self.plain is None else self.plain.select(rows)
        return self.conditions.select(rows).without(dropped, plain).as_batch(budget), self.targets.take(rows)


class _Plan(NamedTuple):
    """The rows of a block and what each loses, and how many of its batches are real."""

    rows: np.ndarray
    dropped: Dropped
    budget: Budget
    steps: int


def _room_on_a_device() -> float:
    """Returns the bytes that the training rows may take. A CPU reports no memory, and gains nothing from a copy."""
    return _MOST_OF_DEVICE_MEMORY * (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0)


class Feed:
    """Where the rows fit on a device they stay there, and the host sends only their numbers."""

    def __init__(self, config: NetworkConfig, rows: TrainingRows, mesh: Any) -> None:
        self._config, self._rows, self._mesh = config, rows, mesh
        self.steps_per_epoch = -(-len(rows.conditions) // config.train.batch_size)
        self.block_length = min(self.steps_per_epoch, _MOST_STEPS_IN_A_BLOCK)
        self._gather = backend.jit(TrainingRows.gather, out_shardings=sharding.split_along(mesh, 2))
        # Room beyond the first epoch's needs lets later epochs use the same compiled step.
        self._usual = self._epoch(0, 0)[2].widened(history=1.015)

    @functools.cached_property
    def _on_devices(self) -> TrainingRows | None:
        if sharding.on_any_host(sum(x.nbytes for x in jax.tree.leaves(self._rows)) > _room_on_a_device()):
            return None
        return sharding.put(self._rows, jax.tree.map(lambda _: sharding.replicated(self._mesh), self._rows))

    def _epoch(self, stage: int, epoch: int) -> tuple[np.ndarray, Dropped, Budget]:
        """Returns the row numbers of each batch, what each row loses, and the room that the batches need."""
        train, (conditions, plain, targets) = self._config.train, self._rows
        random, count = np.random.default_rng([self._config.seed, stage, epoch]), len(conditions)
        user, item, keywords = random.random((3, count), np.float32)
        anyone = random.random(count) < train.condition_dropout if train.condition_dropout else np.zeros(count, bool)
        dropped = Dropped(
            user=anyone | (user < train.id_dropout),
            item=anyone | (item < train.id_dropout),
            keywords=keywords < self._config.model.keyword_dropout,
            history=anyone,
        )
        conditions = conditions.without(dropped, plain)
        batches = deal((targets.lengths(), conditions.history_lengths()), train.batch_size, random)
        batches = batches.reshape(len(batches), train.accumulation_steps, -1)
        needed = choose_budget(batches.reshape(-1, batches.shape[-1]), self._mesh.size, conditions, targets)
        return batches, dropped, needed

    def _plans(self, stage: int, start: int, stop: int) -> Iterator[_Plan]:
        """Yields this host's part of the blocks from step `start` to `stop`. No block crosses an epoch's end."""
        length = self.steps_per_epoch
        for epoch in range(start // length, -(-stop // length)):
            batches, dropped, needed = self._epoch(stage, epoch)
            wanted = sharding.own_rows(batches, self._mesh)[max(start - epoch * length, 0) : stop - epoch * length]
            for rows, count in in_blocks(wanted, self.block_length):
                yield _Plan(rows, Dropped(*(x[rows] for x in dropped)), self._usual.covering(needed), count)

    def blocks(self, stage: int, start: int, stop: int) -> Iterator[tuple[Block, int]]:
        """Yields the stage's steps from `start` to `stop` in blocks on the devices, each with its number of steps."""
        resident = self._on_devices

        def sent(plan: _Plan) -> tuple[Any, int]:
            arrays = self._rows.gather(*plan[:3]) if resident is None else plan[:3]
            return sharding.put_batch(arrays, self._mesh, axis=2), plan.steps

        # Programs start in this thread alone, so that every host starts them in the same order.
        for arrays, steps in prefetched(map(sent, self._plans(stage, start, stop))):
            yield arrays if resident is None else self._gather(resident, *arrays), steps

    def on_host(self, stage: int, start: int, stop: int) -> Iterator[tuple[Condition, Target]]:
        """Yields this host's rows of the same batches, one at a time."""
        for rows, dropped, budget, steps in self._plans(stage, start, stop):
            for step in range(steps):
                yield self._rows.gather(rows[step], Dropped(*(x[step] for x in dropped)), budget)


def check_batch_size(config: NetworkConfig, devices: int) -> None:
    train = config.train
    parts = devices * train.accumulation_steps
    if train.batch_size % parts:
        raise InputError(
            f"train.batch_size ({train.batch_size}) must be a multiple of the devices ({devices}) times "
            f"train.accumulation_steps ({train.accumulation_steps}). "
            f"Try --set train.batch_size={-(-train.batch_size // parts) * parts}."
        )
