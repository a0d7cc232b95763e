"""Opens a run with its best weights."""

import dataclasses
import os
from typing import Any

from exrec_jax.config.schema import NetworkConfig
from exrec_jax.data.corpus.format import Corpus, is_corpus, open_corpus
from exrec_jax.models.network import Network, Weights
from exrec_jax.nn import sharding
from exrec_jax.runs.checkpoints import DamagedError, restore
from exrec_jax.runs.folder import RunFolder, damaged
from exrec_jax.system.errors import InputError
from exrec_jax.training.assets import Assets


@dataclasses.dataclass(frozen=True)
class Trained:
    config: NetworkConfig
    assets: Assets
    network: Network
    weights: Weights
    mesh: Any
    step: int


def restore_best(run: RunFolder, step: int, target: Weights) -> Weights:
    run.verify(run.best / str(step))
    try:
        return restore(run.best, step, target)
    except DamagedError as error:
        raise damaged(f"The best weights are damaged ({error})") from error


def open_trained(run: RunFolder, config: NetworkConfig, mesh: Any, assets: Assets | None = None) -> Trained:
    step = run.manifest().get("best_step")
    if step is None:
        raise InputError(f"{run.path} has no weights yet. Run its `exrec train` command again to finish training.")
    assets = assets or Assets.load(run, config)
    network = Network(config.model, assets.dimensions, config.train.dtype)
    shapes = network.shapes
    target = sharding.with_shardings(shapes, sharding.state_shardings(shapes, mesh, config.sharding.mode == "fsdp"))
    return Trained(config, assets, network, restore_best(run, step, target), mesh, step)


def corpus_of(run: RunFolder, path: str | os.PathLike[str] | None = None) -> Corpus:
    """Opens the run's own copy of its corpus, or the same corpus at `path`."""
    if path is None and not is_corpus(run.corpus):
        raise InputError(f"{run.corpus} has been removed. Pass the corpus that the run was trained on with --data.")
    corpus = open_corpus(run.corpus if path is None else path)
    if not run.was_made_from(corpus):
        raise InputError(f"{path or run.corpus} is not the corpus that {run.path} was trained on. Pass that one.")
    return corpus
