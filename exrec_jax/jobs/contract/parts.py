"""What the trainer assembles for a config, without a run folder."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from exrec_jax.config.schema import Config
from exrec_jax.data.batching.batches import Budget, Condition, Target
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.models.network import Network
from exrec_jax.nn import sharding
from exrec_jax.training.assets import Assets
from exrec_jax.training.conditions import ConditionBuilder
from exrec_jax.training.feed import Feed
from exrec_jax.training.fitting import training_feed
from exrec_jax.training.step import Stepper


class Parts:
    def __init__(self, config: Config, corpus: Corpus) -> None:
        self.config, self.assets = config, Assets.fit(config, corpus)
        self.network = Network(config.model, self.assets.dimensions, config.train.dtype)
        self.builder = ConditionBuilder(config, self.assets)
        table = corpus.splits["validation"]
        self.conditions = self.builder.of_split(table, config.model.keyword_columns)
        self.targets = self.builder.targets(table)

    @functools.cached_property
    def feed(self) -> Feed:
        return training_feed(self.config, self.builder, self.assets, sharding.make_mesh())

    def steppers(self) -> list[Stepper]:
        sizes = (self.feed.steps_per_epoch, sharding.make_mesh())
        return [Stepper(self.config, self.network, stage, *sizes) for stage in self.config.model.stages()]

    def batch(self, rows: ArrayLike, budget: Budget | None = None) -> tuple[Condition, Target]:
        """Rows of the validation split."""
        return self.conditions.take(np.array(rows), budget or Budget()), self.targets.take(np.array(rows))
