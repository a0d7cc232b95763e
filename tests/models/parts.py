"""What the trainer assembles for a config, on the tiny corpus and without a run folder."""

import functools

import jax
import numpy as np

from exrec_jax import sharding
from exrec_jax.batching.batches import Budget
from exrec_jax.config.loading import load_config
from exrec_jax.generation.conditions import ConditionBuilder
from exrec_jax.jobs.training import training_feed
from exrec_jax.models.network import Network
from exrec_jax.runs.assets import Assets
from exrec_jax.training.step import Stepper
from tests import tiny


class Parts:
    def __init__(self, settings, changes=None):
        self.config = load_config(settings, changes)
        self.assets = Assets.fit(self.config, tiny.corpus())
        self.network = Network(self.config.model, self.assets.dimensions, self.config.train.dtype)
        self.builder = ConditionBuilder(self.config, self.assets)
        table = tiny.corpus().splits["validation"]
        self.conditions = self.builder.of_split(table, self.config.model.keyword_columns)
        self.targets = self.builder.targets(table)

    @functools.cached_property
    def feed(self):
        return training_feed(self.config, self.builder, self.assets, sharding.make_mesh())

    def steppers(self):
        sizes = (self.feed.steps_per_epoch, sharding.make_mesh())
        return [Stepper(self.config, self.network, stage, *sizes) for stage in self.config.model.stages()]

    def batch(self, rows, budget=None):
        """Rows of the validation split."""
        return self.conditions.take(np.array(rows), budget or Budget()), self.targets.take(np.array(rows))

    def random_weights(self):
        """Made on the host, which spares compiling the initialisers."""
        random = np.random.default_rng(0)
        return jax.tree.map(lambda leaf: random.normal(0, 0.2, leaf.shape).astype(leaf.dtype), self.network.shapes)
