"""Opens a run with its best weights."""

import dataclasses
from typing import Any

from exrec_jax.config.schema import NetworkConfig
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
