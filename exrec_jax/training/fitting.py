"""Assembles a trainer."""

import logging
from typing import Any

import jax

from exrec_jax.config.schema import Config
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.models.network import Network
from exrec_jax.nn import sharding
from exrec_jax.runs.folder import RunFolder
from exrec_jax.training.assets import Assets
from exrec_jax.training.conditions import ConditionBuilder
from exrec_jax.training.feed import Feed
from exrec_jax.training.loop import Trainer
from exrec_jax.training.losses import LossMeter
from exrec_jax.training.trained import Trained

_log = logging.getLogger(__name__)


def train_weights(run: RunFolder, config: Config, corpus: Corpus, assets: Assets) -> tuple[Trained, LossMeter]:
    """Also returns the meter that validated them, which scoring can use without compiling again."""
    mesh, model, dimensions = sharding.make_mesh(), config.model, assets.dimensions
    _log.info(
        "%d training rows, %d users, %d items, %d tokens; %d %s device(s)",
        *(len(assets.history), dimensions.users - 1, dimensions.items - 1, dimensions.vocabulary),
        *(mesh.size, jax.default_backend()),
    )
    network, builder = Network(model, dimensions, config.train.dtype), ConditionBuilder(config, assets)
    feed, meter = training_feed(config, builder, assets, mesh), LossMeter(network, mesh, config.eval.batch_size)
    rows = corpus.splits["validation"]
    # A model that always had keywords is validated with them, however it is to be scored.
    keywords = config.given_keywords if model.keyword_dropout else model.keyword_columns
    validation = (builder.of_split(rows, keywords), builder.targets(rows))
    weights, step = Trainer(run, config, network, feed, lambda weights: meter(weights, *validation), mesh).train()
    return Trained(config, assets, network, weights, mesh, step), meter


def training_feed(config: Config, builder: ConditionBuilder, assets: Assets, mesh: Any) -> Feed:
    rows, model = assets.history.table, config.model
    conditions = builder.of_split(rows, model.keyword_columns, training=True)
    plain = builder.of_split(rows, (), training=True) if model.keyword_columns and model.keyword_dropout else None
    return Feed(config, conditions, plain, builder.training_targets, mesh)
