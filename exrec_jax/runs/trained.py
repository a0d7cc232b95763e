"""Opens a run with its best weights."""

import dataclasses
from typing import Any

from exrec_jax import sharding
from exrec_jax.config.schema import Config
from exrec_jax.errors import InputError
from exrec_jax.models.network import Network, Weights
from exrec_jax.runs.assets import Assets
from exrec_jax.runs.checkpoints import DamagedError, Shelf
from exrec_jax.runs.folder import RunFolder


@dataclasses.dataclass(frozen=True)
class Trained:
    config: Config
    assets: Assets
    network: Network
    weights: Weights
    mesh: Any
    step: int


def restore_best(run: RunFolder, step: int, target: Weights) -> Weights:
    try:
        return Shelf(run.best).restore(step, target)
    except DamagedError as error:
        raise InputError(f"The best weights are missing or damaged ({error}). Copy the run folder again.") from error


def open_trained(run: RunFolder, config: Config, mesh: Any) -> Trained:
    step = run.manifest().get("best_step")
    if step is None:
        raise InputError(f"{run.path} has no weights yet. Run its `exrec train` command again to finish training.")
    assets = Assets.load(run.assets, config)
    network = Network(config.model, assets.facts, config.train.dtype)
    shapes = network.shapes
    target = sharding.with_shardings(shapes, sharding.state_shardings(shapes, mesh, config.sharding.mode == "fsdp"))
    return Trained(config, assets, network, restore_best(run, step, target), mesh, step)
