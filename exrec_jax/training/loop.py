"""The training loop: stages, epochs, validation, the plateau rule, logging and checkpoints."""

import contextlib
import logging
import math
import operator
import os
import threading
import time
from collections.abc import Generator, Iterator
from typing import Any, NoReturn

import jax
import numpy as np
from jax.experimental import multihost_utils
from tqdm import tqdm

from exrec_jax.models.network import Weights, mean_terms, weighted
from exrec_jax.nn import sharding
from exrec_jax.runs.folder import RunFolder
from exrec_jax.runs.log import TrainingLog
from exrec_jax.system.errors import Diverged
from exrec_jax.system.signals import Terminated, stop_requests
from exrec_jax.training.feed import Block
from exrec_jax.training.progress import Checkpointer, Progress, step_limit
from exrec_jax.training.step import Stepper, TrainState
from exrec_jax.training.trained import Trained, restore_best
from exrec_jax.training.trainer import Trainer

_log = logging.getLogger(__name__)
_PROFILED_STEPS = range(3, 8)
# A call of the devices cannot be interrupted, so this is about how long a signal waits.
_SECONDS_IN_A_CALL = 1.0


def train_weights(run: RunFolder, trainer: Trainer) -> Trained:
    """Trains from the run's newest checkpoint to the end, and returns the best weights."""
    assets, dimensions = trainer.assets, trainer.assets.dimensions
    _log.info(
        "%d training rows, %d users, %d items, %d tokens; %d %s device(s)",
        *(len(assets.history), dimensions.users - 1, dimensions.items - 1, dimensions.vocabulary),
        *(trainer.mesh.size, jax.default_backend()),
    )
    return trainer.trained(*TrainingLoop(run, trainer).train())


def _trace(folder: str) -> contextlib.AbstractContextManager[object]:
    """Leaves out Python's calls. Their tracer visits every thread, and crashes if a checkpoint's ends meanwhile."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    return jax.profiler.trace(folder, profiler_options=options)


def _most_of_any_host(*values: float) -> Any:
    """Hosts must make the same calls and stop at the same step, so they decide by the same numbers."""
    return (
        values if jax.process_count() == 1 else multihost_utils.process_allgather(np.array(values, np.float32)).max(0)
    )


class TrainingLoop:
    def __init__(self, run: RunFolder, trainer: Trainer) -> None:
        self._run, self._train, self._feed = run, trainer.config.train, trainer.feed
        self._meter, self._validation = trainer.meter, trainer.validation
        self._stages, self._steppers = trainer.config.model.stages(), trainer.steppers()
        self._checkpointer = Checkpointer(run, trainer.config)

    def train(self) -> tuple[Weights, int]:
        """Trains from the newest checkpoint to the end. Returns the best weights and their step."""
        first = self._steppers[0]
        resumed = self._checkpointer.resume(lambda stage: first.to_store(self._steppers[stage].abstract_state))
        state, self._progress = resumed or (first.begin(first.first_weights(), 0), Progress())
        if resumed:
            state = self._steppers[self._progress.stage].from_stored(state)
            _log.info("Resuming from step %d.", self._progress.step)
        if sharding.is_lead():
            self._run.update_manifest(resumed_from_step=self._progress.step)
        self._log = TrainingLog(self._run.path, self._progress.log_lines, self._progress.step, self._train.tensorboard)
        del resumed
        with contextlib.closing(self._checkpointer), contextlib.closing(self._log), stop_requests() as stop:
            while True:
                stepper = self._steppers[self._progress.stage]
                state = self._train_stage(stepper, state, stop)
                best = self._best_step(state)
                del state
                if sharding.on_any_host(stop.is_set()):
                    self._stop()
                weights = restore_best(self._run, best, stepper.abstract_state.weights)
                if self._progress.stage + 1 == len(self._stages):
                    self._checkpointer.tidy()
                    return weights, best
                self._progress = Progress(step=self._progress.step, stage=self._progress.stage + 1)
                state = self._steppers[self._progress.stage].begin(weights, self._progress.step)

    def _train_stage(self, stepper: Stepper, state: TrainState, stop: threading.Event) -> TrainState:
        train, progress, per_epoch = self._train, self._progress, self._feed.steps_per_epoch
        limit = step_limit(train, per_epoch)
        state = stepper.with_scale(state, progress.plateau.scale(train))
        if progress.ends_stage(train, per_epoch):
            return state
        unlogged: list[Any] = []
        self._clock, self._steps_in_a_call = time.perf_counter(), 1
        with self._bar(limit) as bar, contextlib.closing(self._calls(limit)) as calls:
            for block, start, end in calls:
                began = time.perf_counter()
                state, outcomes = stepper.steps(state, block, start, end)
                unlogged.append(jax.tree.map(operator.itemgetter(slice(start, end)), jax.device_get(outcomes)))
                steps = end - start
                seconds, stopping = _most_of_any_host(time.perf_counter() - began, stop.is_set())
                self._steps_in_a_call = max(int(steps * _SECONDS_IN_A_CALL / seconds), 1)
                progress.step, progress.stage_step = progress.step + steps, progress.stage_step + steps
                bar.update(steps)
                epoch_ends = progress.stage_step % per_epoch == 0
                due = epoch_ends or progress.stage_step == limit or self._checkpoint_is_due()
                if due or stopping or progress.step % train.log_every_steps == 0:
                    bar.set_postfix_str(f"loss {self._report(stepper, unlogged):.3f}", refresh=False)
                    unlogged = []
                if epoch_ends:
                    state = self._end_epoch(stepper, state)
                if due or stopping:
                    progress.log_lines = len(self._log)
                    self._log.flush()
                    self._checkpointer.checkpoint(stepper.to_store(state), progress)
                if stopping:
                    self._stop()
                if progress.plateau.exhausted(train):
                    break
        return state

    def _calls(self, limit: int) -> Generator[tuple[Block, int, int], None, None]:
        """Yields each call's block and its part of it. A call ends where the log, a checkpoint or the trace needs."""
        train, progress = self._train, self._progress
        traced = [progress.step + after for after in _PROFILED_STEPS if train.profile]
        with contextlib.ExitStack() as profiler:
            for block, count in self._feed.blocks(progress.stage, progress.stage_step, limit):
                start = 0
                while start < count:
                    if progress.step in traced[:1]:
                        profiler.enter_context(_trace(os.fspath(self._run.path / "tensorboard")))
                    periods = (train.log_every_steps, train.checkpoint_every_steps)
                    to_pause = min(period - progress.step % period for period in periods)
                    steps = 1 if traced and progress.step <= traced[-1] else min(to_pause, self._steps_in_a_call)
                    end = min(start + steps, count)
                    yield block, start, end
                    if progress.step not in traced:
                        profiler.close()
                    start = end

    def _checkpoint_is_due(self) -> bool:
        """None is due just before an epoch's own, which would have to wait until it was written."""
        every, progress = self._train.checkpoint_every_steps, self._progress
        return progress.step % every == 0 and -progress.stage_step % self._feed.steps_per_epoch > every / 10

    def _stop(self) -> NoReturn:
        self._checkpointer.tidy()
        _log.warning("Stopped by SIGTERM after saving step %d. The same command resumes.", self._progress.step)
        raise Terminated

    @contextlib.contextmanager
    def _bar(self, total: int) -> Iterator[Any]:
        name, done = self._stages[self._progress.stage].name, self._progress.stage_step
        hidden = None if sharding.is_lead() else True
        with tqdm(desc=f"training ({name})", initial=done, total=total, unit="step", disable=hidden) as bar:
            yield bar

    def _record(self, split: str, values: dict[str, float]) -> None:
        progress = self._progress
        if not all(map(math.isfinite, values.values())):
            self._checkpointer.tidy()
            raise Diverged(
                f"The {split} loss became NaN or infinite by step {progress.step}. Nothing after the last checkpoint "
                "was saved, and the checkpoints are intact. Run the command again with a lower rate, such as "
                f"--set train.learning_rate={self._train.learning_rate / 10:g}. If it fails again at once, the "
                f"newest folder in {self._run.checkpoints} had already diverged: remove it to resume from earlier."
            )
        epoch = round(progress.stage_step / self._feed.steps_per_epoch, 3)
        stage = self._stages[progress.stage].name
        self._log.add({"step": progress.step, "stage": stage, "epoch": epoch, "split": split, **values})

    def _report(self, stepper: Stepper, unlogged: list[Any]) -> float:
        progress, train = self._progress, self._train
        terms, norms = jax.tree.map(lambda *parts: np.concatenate(parts), *unlogged)
        means = mean_terms([terms])
        loss = weighted(means, self._stages[progress.stage].weights)
        rate = train.learning_rate * progress.plateau.scale(train) * float(stepper.schedule(progress.stage_step - 1))
        before, self._clock = self._clock, time.perf_counter()
        speed = len(norms) * train.batch_size / (self._clock - before)
        extra = {"gradient_norm": float(norms.mean()), "learning_rate": rate}
        self._record("train", {"loss": loss, **means, **extra, "examples_per_second": speed})
        return loss

    def _validation_loss(self, weights: Weights) -> float:
        means, stage = self._meter(weights, *self._validation), self._stages[self._progress.stage]
        loss = weighted(means, stage.validation_weights)
        self._record("validation", {"loss": loss, **means})
        if sharding.is_lead():
            shown = {"text_ppl": np.exp(means["inference_text"])} if "text" in stage.weights else {}
            shown |= {"rating_mse": means["rating"]} if "rating" in stage.weights else {}
            epoch, numbers = self._progress.stage_step / self._feed.steps_per_epoch, shown.items()
            with tqdm.external_write_mode():
                _log.info("epoch %.3g: validation %s", epoch, ", ".join(f"{k} {value:.4g}" for k, value in numbers))
        self._clock = time.perf_counter()
        return loss

    def _end_epoch(self, stepper: Stepper, state: TrainState) -> TrainState:
        progress, loss = self._progress, self._validation_loss(state.weights)
        if progress.improves(loss):
            self._checkpointer.save_best(state.weights, progress)
            progress.best_step, progress.best_loss = progress.step, loss
        progress.plateau = progress.plateau.after(loss, self._train)
        return stepper.with_scale(state, progress.plateau.scale(self._train))

    def _best_step(self, state: TrainState) -> int:
        """A stop inside an epoch is validated too, but kept out of `Progress`, so that going on equals not stopping."""
        progress = self._progress
        inside_epoch = progress.stage_step % self._feed.steps_per_epoch
        if inside_epoch and progress.improves(self._validation_loss(state.weights)):
            self._checkpointer.save_best(state.weights, progress)
            self._checkpointer.publish(progress.step)
            return progress.step
        assert progress.best_step is not None
        self._checkpointer.publish(progress.best_step)
        return progress.best_step
