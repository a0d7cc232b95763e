"""Where training stands, and the checkpoints and best weights that record it."""

import contextlib
import dataclasses
import logging
import math
from collections.abc import Callable
from typing import Any

from exrec_jax.config.schema import NetworkConfig, TrainConfig
from exrec_jax.models.network import Weights
from exrec_jax.nn import sharding
from exrec_jax.runs.checkpoints import CheckpointWriter, DamagedError, read_notes, restore, stored_steps
from exrec_jax.runs.folder import RunFolder, damaged
from exrec_jax.runs.lifecycle import record_config
from exrec_jax.system.errors import InputError, TrainingError
from exrec_jax.training.step import TrainState

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Plateau:
    """The papers' rule for lowering the learning rate and for stopping. It runs on the host, once an epoch."""

    failures: int = 0
    reference: float | None = None

    def after(self, loss: float, train: TrainConfig) -> "Plateau":
        """Counts a failure unless `loss` is below the best one, or the previous one, by the threshold's share."""
        if self.reference is None:
            return Plateau(self.failures, loss)
        failed = loss >= self.reference * (1 - train.plateau_threshold)
        return Plateau(self.failures + failed, min(loss, self.reference) if train.plateau_reference == "best" else loss)

    def scale(self, train: TrainConfig) -> float:
        return train.plateau_factor**self.failures

    def exhausted(self, train: TrainConfig) -> bool:
        return self.failures >= train.plateau_limit


@dataclasses.dataclass
class Progress:
    """The host's part of a checkpoint. The best step is the best of this stage's whole epochs."""

    step: int = 0
    stage: int = 0
    stage_step: int = 0
    plateau: Plateau = dataclasses.field(default_factory=Plateau)
    best_step: int | None = None
    best_loss: float | None = None
    log_lines: int = 0

    def improves(self, loss: float) -> bool:
        return self.best_loss is None or loss < self.best_loss

    def ends_stage(self, train: TrainConfig, steps_per_epoch: int) -> bool:
        return self.plateau.exhausted(train) or self.stage_step >= step_limit(train, steps_per_epoch)


def step_limit(train: TrainConfig, steps_per_epoch: int) -> int:
    return int(min(train.max_epochs * steps_per_epoch, train.max_steps or math.inf))


def _stored_progress(run: RunFolder, step: int) -> Progress:
    try:
        notes: dict[str, Any] = read_notes(run.checkpoints, step)["progress"]
        return Progress(**{**notes, "plateau": Plateau(**notes["plateau"])})
    except (KeyError, TypeError) as error:
        raise DamagedError(f"{run.checkpoints / str(step)}: its notes lack {error}") from error


def steps_remain(run: RunFolder, config: NetworkConfig, training_rows: int) -> bool:
    """Whether `config` asks for any step past the newest checkpoint."""
    steps_per_epoch = math.ceil(training_rows / config.train.batch_size)
    for step in stored_steps(run.checkpoints):
        try:
            progress = _stored_progress(run, step)
        except DamagedError:
            return True
        return progress.stage + 1 < len(config.model.stages()) or not progress.ends_stage(config.train, steps_per_epoch)
    return False


class Checkpointer:
    """Keeps the two newest whole checkpoints, and the best weights that they or the manifest name."""

    def __init__(self, run: RunFolder, config: NetworkConfig) -> None:
        self._run = run
        self._checkpoints, self._best = CheckpointWriter(run.checkpoints, keep=2), CheckpointWriter(run.best, keep=None)
        self._unrecorded: NetworkConfig | None = config
        self._saved_best: int | None = None
        self._saved: int | None = None
        self._published: int | None = run.manifest().get("best_step")

    def resume(self, target_for_stage: Callable[[int], TrainState]) -> tuple[TrainState, Progress] | None:
        """Returns the newest checkpoint that is whole, or None if training has not saved one yet."""
        skipped: dict[int, DamagedError] = {}
        for step in stored_steps(self._run.checkpoints):
            try:
                progress = _stored_progress(self._run, step)
                state = restore(self._run.checkpoints, step, target_for_stage(progress.stage))
            except DamagedError as error:
                skipped[step] = error
                continue
            for bad, cause in skipped.items():
                _log.warning("Warning: checkpoint %d is damaged (%s). Falling back to checkpoint %d.", bad, cause, step)
                self._checkpoints.set_aside(bad)
            self._saved = step
            return state, progress
        if skipped:
            raise InputError(
                f"Every checkpoint is damaged ({'; '.join(map(str, skipped.values()))}). "
                "Restore checkpoints/ from a copy of the run, or train again with a new --workdir."
            )
        return None

    def checkpoint(self, state: TrainState, progress: Progress) -> None:
        if progress.step == self._saved:
            return
        self.tidy()
        self._checkpoints.save(progress.step, state, {"progress": dataclasses.asdict(progress)})
        self._saved = progress.step
        if self._unrecorded and sharding.is_lead():  # Settings are stored once they have shaped a checkpoint.
            record_config(self._run, self._unrecorded)
        self._unrecorded = None
        if progress.best_step == progress.step:
            self.publish(progress.step)

    def save_best(self, weights: Weights, progress: Progress) -> None:
        if progress.step == self._published:  # The manifest must not name a folder while it is replaced.
            self.publish(progress.best_step)
        self._best.save(progress.step, weights, {})
        self._best.wait()
        self._saved_best = progress.step

    def publish(self, step: int | None) -> None:
        """The first weights wait for a whole checkpoint, so that weights with none show that it has been removed."""
        if step == self._published:
            return
        if self._published is None:
            self._checkpoints.wait()
        if step is not None and not (self._run.best / str(step)).exists():
            raise damaged(f"{self._run.best / str(step)} is missing")
        self._published = step
        if sharding.is_lead():
            self._run.publish_best(step)
        sharding.wait_for_hosts()

    def tidy(self) -> None:
        """Waits for the checkpoint being written, then lets go of the best weights that nothing names."""
        self._checkpoints.wait()
        named = {self._published, self._saved_best}
        sharding.wait_for_hosts()
        for step in stored_steps(self._run.checkpoints):
            with contextlib.suppress(DamagedError):
                named.add(_stored_progress(self._run, step).best_step)
        self._best.keep_only(named)

    def close(self) -> None:
        """Lets no write outlive the folder's lock. One is left only after another error, which comes first."""
        for writer in (self._checkpoints, self._best):
            with contextlib.suppress(TrainingError):
                writer.close()
