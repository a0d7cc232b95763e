"""Assembles what trains a config's network on a corpus. Training, `check` and the benchmarks all start here."""

import functools
from typing import Any

from exrec_jax.config.schema import NetworkConfig
from exrec_jax.data.batching.batches import Conditions, Targets
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.models.network import Network, Weights
from exrec_jax.nn import sharding
from exrec_jax.training.assets import Assets
from exrec_jax.training.conditions import ConditionBuilder
from exrec_jax.training.feed import Feed, TrainingRows, check_batch_size
from exrec_jax.training.losses import LossMeter
from exrec_jax.training.step import Stepper
from exrec_jax.training.trained import Trained


class Trainer:
    """Unless they are given, `assets` are fitted on the corpus and `mesh` holds all the job's devices."""

    def __init__(self, config: NetworkConfig, corpus: Corpus, assets: Assets | None = None, mesh: Any = None) -> None:
        self.config, self.corpus = config, corpus
        self.mesh = sharding.make_mesh() if mesh is None else mesh
        check_batch_size(config, self.mesh.size)
        self.assets = assets or Assets.fit(config, corpus)
        self.network = Network(config.model, self.assets.dimensions, config.train.dtype)
        self.builder = ConditionBuilder(config, self.assets)
        self.meter = LossMeter(self.network, self.mesh, config.eval.batch_size)

    @functools.cached_property
    def feed(self) -> Feed:
        rows, model, builder = self.assets.history.table, self.config.model, self.builder
        conditions = builder.of_split(rows, model.keyword_columns, training=True)
        plain = builder.of_split(rows, (), training=True) if model.keyword_columns and model.keyword_dropout else None
        return Feed(self.config, TrainingRows(conditions, plain, builder.training_targets), self.mesh)

    @functools.cached_property
    def validation(self) -> tuple[Conditions, Targets]:
        rows, model = self.corpus.splits["validation"], self.config.model
        # A model that always had keywords is validated with them, however it is to be scored.
        keywords = self.config.given_keywords if model.keyword_dropout else model.keyword_columns
        return self.builder.of_split(rows, keywords), self.builder.targets(rows)

    def steppers(self) -> list[Stepper]:
        """Returns one for each of the model's stages."""
        stages, steps_per_epoch = self.config.model.stages(), self.feed.steps_per_epoch
        return [Stepper(self.config, self.network, stage, steps_per_epoch, self.mesh) for stage in stages]

    def trained(self, weights: Weights, step: int) -> Trained:
        return Trained(self.config, self.assets, self.network, weights, self.mesh, step)
