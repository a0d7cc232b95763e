"""The training loop: stages, epochs, validation, the plateau rule, logging and checkpoints."""

import contextlib
import functools
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import jax
import numpy as np
from tqdm import tqdm

from exrec_jax.config.schema import Config
from exrec_jax.models.network import Network, Weights
from exrec_jax.models.terms import mean_terms, weighted
from exrec_jax.nn import sharding
from exrec_jax.runs.folder import RunFolder
from exrec_jax.runs.log import TrainingLog
from exrec_jax.system.errors import Diverged
from exrec_jax.training.feed import Feed
from exrec_jax.training.interruption import Preempted, stop_requests
from exrec_jax.training.progress import Checkpointer, Progress, step_limit
from exrec_jax.training.step import Stepper, TrainState
from exrec_jax.training.trained import restore_best

_log = logging.getLogger(__name__)
_PROFILED_STEPS = range(3, 8)


def _trace(folder: str) -> contextlib.AbstractContextManager[object]:
    """Leaves out Python's calls. Their tracer visits every thread, and crashes if a checkpoint's ends meanwhile."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    return jax.profiler.trace(folder, profiler_options=options)


class Trainer:
    def __init__(
        self,
        run: RunFolder,
        config: Config,
        network: Network,
        feed: Feed,
        validate: Callable[[Weights], dict[str, float]],
        mesh: Any,
    ) -> None:
        self._run, self._train, self._feed, self._validate = run, config.train, feed, validate
        self._stages = config.model.stages()
        self._stepper = functools.cache(lambda n: Stepper(config, network, self._stages[n], feed.steps_per_epoch, mesh))
        self._mesh, self._checkpointer = mesh, Checkpointer(run, config)

    def train(self) -> tuple[Weights, int]:
        """Trains from the newest checkpoint to the end. Returns the best weights and their step."""
        resumed = self._checkpointer.resume(lambda stage: self._stepper(stage).abstract_state)
        state, self._progress = resumed or (self._stepper(0).begin(self._stepper(0).first_weights(), 0), Progress())
        if resumed:
            _log.info("Resuming from step %d.", self._progress.step)
        if sharding.is_lead():
            self._run.update_manifest(resumed_from_step=self._progress.step)
        self._log = TrainingLog(self._run.path, self._progress.log_lines, self._progress.step, self._train.tensorboard)
        del resumed
        with contextlib.closing(self._checkpointer), contextlib.closing(self._log), stop_requests() as stop:
            while True:
                stepper = self._stepper(self._progress.stage)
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
                state = self._stepper(self._progress.stage).begin(weights, self._progress.step)

    def _train_stage(self, stepper: Stepper, state: TrainState, stop: threading.Event) -> TrainState:
        train, progress, per_epoch = self._train, self._progress, self._feed.steps_per_epoch
        limit = step_limit(train, per_epoch)
        state = stepper.with_scale(state, progress.plateau.scale(train))
        if progress.ends_stage(train, per_epoch):
            return state
        pending: list[Any] = []
        self._clock, first = time.perf_counter(), progress.step
        with self._bar(limit) as bar, contextlib.ExitStack() as profiler:
            for batch in self._feed.batches(progress.stage, progress.stage_step, limit):
                if train.profile and progress.step - first == _PROFILED_STEPS.start:
                    profiler.enter_context(_trace(os.fspath(self._run.path / "tensorboard")))
                state, outcome = stepper.step(state, *batch)
                pending.append(outcome)
                sharding.keep_pace(outcome, self._mesh)
                if len(pending) > 2:  # Stays at most two steps ahead of the devices, so that a signal is met soon.
                    jax.block_until_ready(pending[-3])
                progress.step, progress.stage_step = progress.step + 1, progress.stage_step + 1
                bar.update()
                if train.profile and progress.step - first == _PROFILED_STEPS.stop:
                    jax.block_until_ready(outcome)
                    profiler.close()
                epoch_ends = progress.stage_step % per_epoch == 0
                due = epoch_ends or progress.stage_step == limit or progress.step % train.checkpoint_every_steps == 0
                logged = due or progress.step % train.log_every_steps == 0
                # Hosts must stop at the same step, and compare notes only where they all pause anyway.
                stopping = (logged or jax.process_count() == 1) and sharding.on_any_host(stop.is_set())
                if logged or stopping:
                    bar.set_postfix_str(f"loss {self._report(stepper, pending):.3f}", refresh=False)
                    pending = []
                if epoch_ends:
                    state = self._end_epoch(stepper, state)
                if due or stopping:
                    progress.log_lines = len(self._log)
                    self._log.flush()
                    self._checkpointer.checkpoint(state, progress)
                if stopping:
                    self._stop()
                if progress.plateau.exhausted(train):
                    break
        return state

    def _stop(self) -> NoReturn:
        self._checkpointer.tidy()
        _log.warning("Stopped by SIGTERM after saving step %d. The same command resumes.", self._progress.step)
        raise Preempted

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

    def _report(self, stepper: Stepper, pending: list[Any]) -> float:
        progress, train = self._progress, self._train
        terms, norms = zip(*pending, strict=True)
        means = mean_terms(list(terms))
        loss = weighted(means, self._stages[progress.stage].weights)
        rate = train.learning_rate * progress.plateau.scale(train) * float(stepper.schedule(progress.stage_step - 1))
        before, self._clock = self._clock, time.perf_counter()
        speed = len(pending) * train.batch_size / (self._clock - before)
        extra = {"gradient_norm": float(np.mean(jax.device_get(norms))), "learning_rate": rate}
        self._record("train", {"loss": loss, **means, **extra, "examples_per_second": speed})
        return loss

    def _validation_loss(self, weights: Weights) -> float:
        means, stage = self._validate(weights), self._stages[self._progress.stage]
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
