"""Where training stands, and the checkpoints and best weights that record it."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable
from typing import Any

from exrec_jax import sharding
from exrec_jax.errors import InputError, TrainingError
from exrec_jax.models.network import Weights
from exrec_jax.runs.checkpoints import CheckpointFolder, DamagedError
from exrec_jax.runs.folder import RunFolder
from exrec_jax.training.plateau import Plateau
from exrec_jax.training.step import TrainState

_log = logging.getLogger(__name__)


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


class Checkpointer:
    """Keeps the two newest whole checkpoints, and the best weights that they or the manifest name."""

    def __init__(self, run: RunFolder) -> None:
        self._run, self._checkpoints, self._best = run, CheckpointFolder(run.checkpoints), CheckpointFolder(run.best)
        self._saved: int | None = None
        self._published: int | None = run.manifest().get("best_step")

    def _progress(self, step: int) -> Progress:
        try:
            notes: dict[str, Any] = self._checkpoints.notes(step)["progress"]
            return Progress(**{**notes, "plateau": Plateau(**notes["plateau"])})
        except (KeyError, TypeError) as error:
            raise DamagedError(f"{self._run.checkpoints / str(step)}: its notes lack {error}") from error

    def resume(self, target_for_stage: Callable[[int], TrainState]) -> tuple[TrainState, Progress] | None:
        """Returns the newest checkpoint that is whole, or None if training has not saved one yet."""
        damaged: dict[int, DamagedError] = {}
        for step in self._checkpoints.steps():
            try:
                progress = self._progress(step)
                state = self._checkpoints.restore(step, target_for_stage(progress.stage))
            except DamagedError as error:
                damaged[step] = error
                continue
            for bad, cause in damaged.items():
                _log.warning("Warning: checkpoint %d is damaged (%s). Falling back to checkpoint %d.", bad, cause, step)
                self._checkpoints.set_aside(bad)
            self._saved = step
            return state, progress
        if damaged:
            raise InputError(
                f"Every checkpoint is damaged ({'; '.join(map(str, damaged.values()))}). "
                "Restore the folder from a copy, or start afresh with another --workdir."
            )
        return None

    def checkpoint(self, state: TrainState, progress: Progress) -> None:
        if progress.step != self._saved:
            self.tidy()
            self._checkpoints.save(progress.step, state, {"progress": dataclasses.asdict(progress)})
            self._saved = progress.step

    def save_best(self, weights: Weights, step: int) -> None:
        """Writes the weights to the end before the manifest names them."""
        self._best.save(step, weights, {})
        self._best.wait()
        self.publish(step)

    def publish(self, step: int) -> None:
        self._published = step
        if sharding.is_lead():
            self._run.update_manifest(best_step=step)

    def tidy(self) -> None:
        """Waits for the checkpoint being written. Only then is an older one let go."""
        self._checkpoints.wait()
        kept, named = self._checkpoints.steps()[:2], {self._published}
        for step in kept:
            try:
                named.add(self._progress(step).best_step)
            except DamagedError:
                continue
        self._checkpoints.keep_only(kept)
        self._best.keep_only(named)

    def close(self) -> None:
        """Lets no write outlive the folder's lock. One is left only after another error, which comes first."""
        with contextlib.suppress(TrainingError):
            self._checkpoints.wait()
