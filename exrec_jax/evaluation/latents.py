"""Reads a run's latent vectors on its validation rows, and measures them."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
import pyarrow as pa

from exrec_jax.data.batching.batches import Budget, Condition, Target, in_order
from exrec_jax.evaluation.metrics import latent
from exrec_jax.models.network import Weights
from exrec_jax.nn import sharding
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system.errors import InputError
from exrec_jax.training.conditions import ConditionBuilder
from exrec_jax.training.trained import Trained, open_trained

MAX_ROWS = 3000


@dataclasses.dataclass(frozen=True)
class LatentSpace:
    circle: np.ndarray
    distances: np.ndarray
    uniformity: float
    dependence: np.ndarray

    @property
    def alignment(self) -> float:
        return float((self.distances**2).mean())

    def numbers(self) -> dict[str, Any]:
        others = self.dependence[~np.eye(len(self.dependence), dtype=bool)]
        return {
            "rows": len(self.distances),
            "uniformity": self.uniformity,
            "alignment": self.alignment,
            "mutual_information": self.dependence.tolist(),
            "mean_mutual_information": float(others.mean()) if len(others) else None,
        }


class Latents(NamedTuple):
    """For each row: the condition signal, the recognition state, and each group's posterior mean."""

    signal: np.ndarray
    state: np.ndarray
    groups: list[np.ndarray]


def open_cvae(run: RunFolder) -> Trained:
    sharding.start_jax()
    config = run.config()
    trained = config.network and open_trained(run, config.network, sharding.make_mesh(jax.local_devices()[:1]))
    if not (trained and hasattr(trained.network.module, "latents")):
        raise InputError(
            f"{run.path} holds a {config.model_name} model, which has no latent variables. "
            "Name a CVAE's run, as from `exrec train --config small_cvae`."
        )
    return trained


def read_latents(trained: Trained, table: pa.Table) -> Latents:
    config = trained.config
    builder = ConditionBuilder(config, trained.assets)
    conditions, targets = builder.of_split(table, config.given_keywords), builder.targets(table)

    @jax.jit
    def read(weights: Weights, condition: Condition, target: Target) -> Any:
        call, condition = trained.network.bind(weights, condition)
        return call("latents", condition, target)

    batches = in_order(table.num_rows, config.eval.batch_size)
    parts = [read(trained.weights, conditions.take(rows, Budget()), targets.take(rows)) for rows in batches]
    return Latents(*jax.tree.map(lambda *x: np.concatenate(x, dtype=np.float64)[: table.num_rows], *parts))


def measure_latents(run: RunFolder) -> LatentSpace:
    trained, table = open_cvae(run), run.open_corpus().splits["validation"]
    if table.num_rows < 2:
        raise InputError(f"{run.path} has one validation row, and no spread can be measured. Train on more reviews.")
    table = table.take(np.random.RandomState(0).permutation(table.num_rows)[:MAX_ROWS])
    signal, state, groups = read_latents(trained, table)
    distances, dependence = latent.pair_distances(signal, state), latent.group_dependence(groups)
    return LatentSpace(latent.on_circle(signal), distances, latent.uniformity(signal), dependence)
