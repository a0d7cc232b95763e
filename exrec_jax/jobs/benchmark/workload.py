"""A new model on a corpus, ready to be timed through the same feed, step and generator as `train` uses."""

import copy
import dataclasses
import operator
import time
from typing import Any

import jax
from jax.experimental import multihost_utils

from exrec_jax.config.schema import NetworkConfig
from exrec_jax.data.batching.batches import Condition, Target
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.jobs.benchmark import flops
from exrec_jax.nn.pretrained.encoders import MINILM
from exrec_jax.training.assets import LEXICAL
from exrec_jax.training.generator import Generator
from exrec_jax.training.trainer import Trainer


def batches_in_a_round() -> int:
    """An accelerator takes many steps in one call, and timing one step alone would time the call."""
    return 1 if jax.default_backend() == "cpu" else 20


def peak_device_bytes() -> int | None:
    """Returns the most that any one accelerator has held, or None on a CPU."""
    peaks = [(device.memory_stats() or {}).get("peak_bytes_in_use", 0) for device in jax.local_devices()]
    return max(peaks) or None


class Workload(Trainer):
    """Trains the model's last stage, and decodes up to `decoding_batches` batches of the test split."""

    def __init__(self, config: NetworkConfig, corpus: Corpus, decoding_batches: int = 1) -> None:
        if config.persona and config.persona.encoder == "auto":
            encoder = LEXICAL if corpus.info.get("synthetic") else MINILM
            config = dataclasses.replace(config, persona=dataclasses.replace(config.persona, encoder=encoder))
        super().__init__(config, corpus)
        asked = corpus.splits["test"].slice(0, decoding_batches * config.eval.batch_size)
        self.requests = self.builder.of_split(asked, config.given_keywords)
        self.stage, self.stepper = config.model.stages()[-1], self.steppers()[-1]
        self.state = jax.block_until_ready(self.stepper.begin(self.stepper.first_weights(), 0))
        self._blocks = self.feed.blocks(0, 0, 2**31)
        self._block: Any = None
        self._start = self._stop = 0

    def first_batch(self) -> tuple[Condition, Target]:
        block: Any = next(self.feed.blocks(0, 0, 1))[0]
        block = jax.device_get(block) if jax.process_count() == 1 else multihost_utils.process_allgather(block, True)
        return jax.tree.map(operator.itemgetter(0), block)

    def useful_flops(self) -> float:
        """Returns the arithmetic on real tokens in one step. The feed gives every batch nearly as many of them."""
        return flops.useful_flops(self.stepper.step, self.stepper.abstract_state, *self.first_batch())

    def step(self, steps: int = 1) -> Any:
        """Takes the next steps, and returns the last one's loss terms and the norm of its gradient."""
        while steps:
            if self._start == self._stop:
                self._start, (self._block, self._stop) = 0, next(self._blocks)
            end = min(self._start + steps, self._stop)
            self.state, outcomes = self.stepper.steps(self.state, self._block, self._start, end)
            outcomes, steps, self._start = jax.device_get(outcomes), steps - (end - self._start), end
        return jax.tree.map(operator.itemgetter(end - 1), outcomes)

    def train(self, steps: int) -> float:
        """Returns the seconds for each step."""
        start = time.perf_counter()
        self.step(steps)
        return (time.perf_counter() - start) / steps

    def decode(self) -> tuple[float, list[str]]:
        """Returns the seconds for all of `requests`, and their texts.

        When a barely trained model stops is an accident, so the end token is barred and every text has the full length.
        """
        endless = copy.copy(self.assets.tokenizer)
        endless.never_generated = (*endless.never_generated, endless.eos)
        assets = dataclasses.replace(self.assets, tokenizer=endless)
        generator = Generator(dataclasses.replace(self.trained(self.state.weights, 0), assets=assets), bulk=True)
        start = time.perf_counter()
        texts = generator.generate(self.requests)[0]
        return time.perf_counter() - start, texts
