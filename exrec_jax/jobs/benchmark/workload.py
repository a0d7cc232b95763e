"""A new model on a corpus, ready to be timed through the same feed, step and generator as `train` uses."""

import copy
import dataclasses
import time
from typing import Any

import jax
from jax.experimental import multihost_utils

from exrec_jax.config import loading
from exrec_jax.config.schema import Config
from exrec_jax.data.batching.batches import Condition, Target
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.jobs.benchmark import flops
from exrec_jax.models.network import Network
from exrec_jax.nn import sharding
from exrec_jax.nn.pretrained.sentence_bert import MINILM
from exrec_jax.training.assets import LEXICAL, Assets
from exrec_jax.training.conditions import ConditionBuilder
from exrec_jax.training.feed import check_batch_size
from exrec_jax.training.fitting import training_feed
from exrec_jax.training.generator import Generator
from exrec_jax.training.step import Stepper
from exrec_jax.training.trained import Trained


def batches_in_a_round() -> int:
    """An accelerator works while the host prepares the next batch, which timing one batch alone would hide."""
    return 1 if jax.default_backend() == "cpu" else 20


def peak_device_bytes() -> int | None:
    """Returns the most that any one accelerator has held, or None on a CPU."""
    peaks = [(device.memory_stats() or {}).get("peak_bytes_in_use", 0) for device in jax.local_devices()]
    return max(peaks) or None


class Workload:
    """Trains the model's last stage, and decodes up to `decoding_batches` batches of the test split."""

    def __init__(self, config: Config, corpus: Corpus, decoding_batches: int = 1) -> None:
        check_batch_size(config, jax.device_count())
        if config.persona and config.persona.encoder == "auto":
            config = loading.changed(config, {"persona.encoder": LEXICAL if corpus.info.get("synthetic") else MINILM})
        self.config, self.mesh = config, sharding.make_mesh()
        self.assets = Assets.fit(config, corpus)
        self.network = Network(config.model, self.assets.dimensions, config.train.dtype)
        builder = ConditionBuilder(config, self.assets)
        self.feed = training_feed(config, builder, self.assets, self.mesh)
        asked = corpus.splits["test"].slice(0, decoding_batches * config.eval.batch_size)
        self.requests = builder.of_split(asked, config.given_keywords)
        self.stage = config.model.stages()[-1]
        self.stepper = Stepper(config, self.network, self.stage, self.feed.steps_per_epoch, self.mesh)
        self.state = jax.block_until_ready(self.stepper.begin(self.stepper.first_weights(), 0))
        self._batches = self.feed.batches(0, 0, 2**31)

    def first_batch(self) -> tuple[Condition, Target]:
        batch: Any = next(self.feed.batches(0, 0, 1))
        return jax.device_get(batch) if jax.process_count() == 1 else multihost_utils.process_allgather(batch, True)

    def useful_flops(self) -> float:
        """Returns the arithmetic on real tokens in one step. The feed gives every batch nearly as many of them."""
        return flops.useful_flops(self.stepper.step, self.stepper.abstract_state, *self.first_batch())

    def step(self) -> Any:
        """Starts the next step, and returns its loss terms and the norm of its gradient."""
        self.state, outcome = self.stepper.step(self.state, *next(self._batches))
        sharding.keep_pace(outcome, self.mesh)
        return outcome

    def train(self, steps: int) -> float:
        """Returns the seconds for each step."""
        start = time.perf_counter()
        for _ in range(steps):
            self.step()
        jax.block_until_ready(self.state)
        return (time.perf_counter() - start) / steps

    def decode(self) -> tuple[float, list[str]]:
        """Returns the seconds for all of `requests`, and their texts.

        When a barely trained model stops is an accident, so the end token is barred and every text has the full length.
        """
        endless = copy.copy(self.assets.tokenizer)
        endless.never_generated = (*endless.never_generated, endless.eos)
        assets = dataclasses.replace(self.assets, tokenizer=endless)
        generator = Generator(Trained(self.config, assets, self.network, self.state.weights, self.mesh, 0), bulk=True)
        start = time.perf_counter()
        texts = generator.generate(self.requests)[0]
        return time.perf_counter() - start, texts
