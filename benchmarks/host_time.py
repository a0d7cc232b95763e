"""What an accelerator would wait for: the host's share of `exrec train`, with a step that costs nothing.

It trains on a synthetic corpus of TripAdvisor's shape through the real job, and replaces only the programs of the
training step, the validation loss and decoding, which here gives training sentences. The first epoch compiles, and is
left out. Checkpoints are written only in the last epochs, so that their cost can be told from the steps'.
"""

import argparse
import contextlib
import math
import pathlib
import tempfile
import time
from typing import Any
from unittest import mock

import jax
import numpy as np

import exrec_jax
from benchmarks.measuring import positive
from exrec_jax.config.loading import load_config
from exrec_jax.data.corpus import synthetic
from exrec_jax.data.corpus.format import write_corpus
from exrec_jax.models.interface import Term
from exrec_jax.training import feed
from exrec_jax.training.generator import Generator
from exrec_jax.training.losses import LossMeter
from exrec_jax.training.progress import Checkpointer
from exrec_jax.training.step import Stepper


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", default="tripadvisor_diffusion")
    parser.add_argument("--epochs", type=positive, default=3, help="how many to time without checkpoints, and with")
    parser.add_argument("--resident", action="store_true", help="keep the rows on the device, even if that is a CPU")


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    config, epochs = load_config(arguments.config).network, arguments.epochs
    if config is None:
        raise SystemExit("The grounded model takes no training steps. Name the config of a network.")
    corpus = synthetic.make_corpus(synthetic.TRIPADVISOR)
    names = {"text", *(name for stage in config.model.stages() for name in (*stage.weights, *stage.validation_weights))}
    ready, validations = [], []
    real_init, real_call = Stepper.__init__, LossMeter.__call__

    def free_terms(block: Any) -> dict[str, Term]:
        return dict.fromkeys(names, Term(block[1].weight.sum(), block[1].weight.sum()))

    def init(*given: Any) -> None:
        ready.append(clocks())
        real_init(*given)

    def _training_step(stepper: Stepper, state: Any, *batch: Any) -> Any:
        return state._replace(step=state.step + 1), (free_terms(batch), batch[1].weight.sum())

    free_program = jax.jit(lambda weights, block, first, count: free_terms(block))

    def validate(meter: LossMeter, *given: Any) -> dict[str, float]:
        start, meter.program = clocks(), free_program
        means = real_call(meter, *given)
        validations.append((start, clocks()))
        if len(validations) == epochs + 1:
            without_checkpoints.close()
        # The loss falls with every epoch, so that each has best weights to save.
        return {name: value / len(validations) for name, value in means.items()}

    def generate(generator: Generator, conditions: Any) -> tuple[list[str], np.ndarray]:
        rows = corpus.splits["train"][: len(conditions)]
        return rows["text"].to_pylist(), rows["rating"].to_numpy()

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as patches:
        write_corpus(corpus, pathlib.Path(folder, "corpus"))
        patches.enter_context(mock.patch.multiple(Stepper, __init__=init, _training_step=_training_step))
        patches.enter_context(mock.patch.object(LossMeter, "__call__", validate))
        patches.enter_context(mock.patch.object(Generator, "generate", generate))
        if arguments.resident:
            patches.enter_context(mock.patch.object(feed, "_room_on_a_device", lambda: math.inf))
        without_checkpoints = patches.enter_context(contextlib.ExitStack())
        without_checkpoints.enter_context(
            mock.patch.multiple(Checkpointer, checkpoint=mock.DEFAULT, save_best=mock.DEFAULT)
        )
        began = clocks()
        settings = {"train.max_epochs": 2 * epochs + 1}
        exrec_jax.train_model(arguments.config, data=f"{folder}/corpus", workdir=f"{folder}/run", settings=settings)
        finished = clocks()
    starts, ends = np.array(validations[: 2 * epochs + 1]).swapaxes(0, 1)
    training, steps = starts[1:] - ends[:-1], math.ceil(corpus.splits["train"].num_rows / config.train.batch_size)
    steps_alone = training[:epochs].mean(0)
    figures = {
        "seconds_from_the_corpus_to_tracing": ready[0] - began,
        "seconds_from_the_last_validation_to_the_scores": finished - ends[-1],
        "milliseconds_per_step": 1000 * steps_alone / steps,
        "seconds_per_validation": (ends - starts)[1 : epochs + 1].mean(0),
        "seconds_of_checkpoints_per_epoch": training[epochs:].mean(0) - steps_alone,
    }
    return {"steps_per_epoch": steps} | {name: {"clock": x[0], "cpu": x[1]} for name, x in figures.items()}
