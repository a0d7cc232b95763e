"""The component that explains in a network's own words."""

import functools
import logging
from typing import ClassVar, Self

import jax
from etils import epath

from exrec_jax.components.component import TrainingData
from exrec_jax.components.planning import planned_corpus, rows_lost
from exrec_jax.config.schema import Config, NetworkConfig
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.nn import sharding
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system import storage
from exrec_jax.system.errors import InputError
from exrec_jax.training.assets import Assets
from exrec_jax.training.loop import train_weights
from exrec_jax.training.losses import LossMeter
from exrec_jax.training.trained import Trained, open_trained
from exrec_jax.training.trainer import Trainer

_log = logging.getLogger(__name__)


class Generation:
    """`fit` makes the tokenizer and histories. The weights come from `train`, which needs a folder for checkpoints.

    `source` is the run that holds the weights, or their checkpoints so far.
    """

    FILE: ClassVar[str] = "facts.json"

    def __init__(
        self, config: Config, assets: Assets, source: RunFolder | None = None, trainer: Trainer | None = None
    ) -> None:
        self.config, self.assets, self.source, self._trainer = _of_network(config), assets, source, trainer

    @classmethod
    def fit(cls, config: Config, data: TrainingData) -> Self:
        network = _of_network(config)
        trainer = Trainer(network, planned_corpus(network, data) if config.planned else data.corpus)
        trainer.feed, trainer.validation  # noqa: B018 (Made now, while the ranker is being tuned.)
        return cls(config, trainer.assets, trainer=trainer)

    def update(self, config: Config, data: TrainingData) -> Self:
        """Keeps the weights, unless they saw a row that is gone."""
        if not data.lost:
            return self
        if not (count := self._rows_lost(data)):
            if not config.planned:
                _log.info("The network keeps its weights, so its own sentences know nothing of any added reviews.")
            return self
        empty = [split for split in ("train", "validation") if not data.corpus.splits[split].num_rows]
        if empty and not config.planned:
            raise InputError(
                f"The network must be trained again, and no {empty[0]} row would be left for that. "
                "Prepare the remaining reviews anew, and train on those."
            )
        _log.info("The network's weights saw %s of the rows that are gone, so it is trained again.", f"{count:,}")
        return self.fit(config, data)

    def _rows_lost(self, data: TrainingData) -> int:
        if self.config.planned:
            return rows_lost(self.assets.history, data.corpus)
        pair = ["user", "item"]
        # Rows that an earlier update added are in the training split, and not among those that the weights saw.
        seen = data.lost["train"].select(pair).join(self.assets.history.table.select(pair), pair, join_type="left semi")
        return len(seen) + len(data.lost["validation"])

    def save(self, assets: epath.Path) -> None:
        self.assets.save(assets)

    @classmethod
    def load(cls, config: Config, run: RunFolder) -> Self:
        assets = Assets.load(run, _of_network(config))
        if assets.history.planned != config.planned:
            raise InputError(
                "persona.query cannot change to or from 'planned', which trains on other rows. For that, train again."
            )
        return cls(config, assets, run)

    def train(self, run: RunFolder, corpus: Corpus) -> None:
        """Leaves the best weights in `run`: trained there, or copied from the run that it is an update of."""
        if self.source is None or self.source is run:
            self.source = run
            trainer, self._trainer = self._trainer or self._resumed(corpus), None
            self.trained, self.meter = train_weights(run, trainer), trainer.meter
        else:
            _copy_weights(self.source, run)

    def _resumed(self, corpus: Corpus) -> Trainer:
        rows = planned_corpus(self.config, TrainingData.of(corpus, every_host=True)) if self.config.planned else corpus
        return Trainer(self.config, rows, self.assets)

    @functools.cached_property
    def trained(self) -> Trained:
        """The best weights, over all devices."""
        return self.on(sharding.make_mesh())

    @functools.cached_property
    def meter(self) -> LossMeter:
        """Measures held-out losses. That which validated the training need not compile again."""
        return LossMeter(self.trained.network, self.trained.mesh, self.config.eval.batch_size)

    def on(self, mesh: jax.sharding.Mesh) -> Trained:
        assert self.source is not None
        return open_trained(self.source, self.config, mesh, self.assets)


def _of_network(config: Config) -> NetworkConfig:
    assert config.network is not None
    return config.network


def _copy_weights(old: RunFolder, new: RunFolder) -> None:
    """Copies the training log too. Checkpoints stay behind, since the training split is no longer theirs."""
    step = old.manifest()["best_step"]
    old.verify(best := old.best / str(step))
    for name in [*(f"best/{step}/{name}" for name in storage.files_in(best)), "metrics.jsonl"]:
        if (old.path / name).exists():
            (new.path / name).parent.mkdir(parents=True, exist_ok=True)
            (old.path / name).copy(new.path / name)
    new.publish_best(step)
