"""Measures what a CVAE's latents hold of the factors that are planted in the sample, and whether they part them.

exrec reproduce --seeds 0 1 2 --out runs/planted --set model.beta=1 train.table_learning_rate=0.001 \
    --config small_cvae name=whole small_cvae name=no-FDis model.disentanglement=none
python -m benchmarks planted_factors runs/planted/*

It gives for each run, from its validation and test rows:

- `read`: for each factor, how often a linear probe on each group's posterior mean names it, and `chance`.
- `mig`: the mutual information gap (Chen et al., 2018). It is 1 if each factor lies wholly in one dimension alone.
- `group_gap`: the same for groups: the best group's probe less the second best's, as a share of the way above chance.
- `dependence`: the paper's own measure, which is `mean_mutual_information` in `exrec analyze`.
- `nats_from_latents`: how much lower a sentence's loss is through its posterior than through the prior.
- `nats_from_ids`: how much higher it is, through the prior, with another row's user and item.
"""

import argparse
import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import stats

from exrec_jax.data.corpus.sample import ASPECTS, VOICES
from exrec_jax.evaluation.latents import open_cvae, read_latents
from exrec_jax.evaluation.metrics.latent import group_dependence
from exrec_jax.runs.folder import RunFolder
from exrec_jax.training.conditions import ConditionBuilder
from exrec_jax.training.losses import LossMeter
from exrec_jax.training.trained import Trained

_BINS = 10
_FOLDS = 5


def factors_of(rows: Sequence[dict[str, Any]]) -> dict[str, np.ndarray]:
    """Numbers each row's aspect, verdict and way of speaking."""

    def voice(row: dict[str, Any]) -> int:
        return [row["text"].startswith(form.format(**row, detail="")) for form in VOICES].index(True)

    return {
        "aspect": np.array([list(ASPECTS).index(row["feature"]) for row in rows]),
        "verdict": np.array([row["opinion"] in ASPECTS[row["feature"]].opinions[True] for row in rows], int),
        "voice": np.array(list(map(voice, rows))),
    }


def information_gap(values: np.ndarray, factor: np.ndarray) -> float:
    """The share of a factor's entropy that its best column explains, less that of its second best."""

    def information(column: np.ndarray) -> float:
        joint = stats.contingency.crosstab(column, factor).count
        return stats.entropy(joint.sum(0)) + stats.entropy(joint.sum(1)) - stats.entropy(joint.ravel())

    binned = (stats.rankdata(values, "min", axis=0) - 1) * _BINS // len(values)
    second, best = sorted(map(information, binned.T))[-2:]
    return float((best - second) / stats.entropy(np.bincount(factor)))


def probe(values: np.ndarray, factor: np.ndarray) -> float:
    """The cross-validated accuracy of a ridge classifier."""
    x, y = (values - values.mean(0)) / values.std(0).clip(1e-9), np.eye(factor.max() + 1)[factor]
    folds, right = np.random.RandomState(0).permutation(len(x)) % _FOLDS, 0
    for held in (folds == fold for fold in range(_FOLDS)):
        known, mean = x[~held], y[~held].mean(0)
        weights = np.linalg.solve(known.T @ known + np.eye(x.shape[1]), known.T @ (y[~held] - mean))
        right += ((x[held] @ weights + mean).argmax(1) == factor[held]).sum()
    return float(right / len(x))


def separation(groups: Sequence[np.ndarray], factors: dict[str, np.ndarray]) -> dict[str, Any]:
    read = {name: [probe(group, factor) for group in groups] for name, factor in factors.items()}
    chance = {name: np.bincount(factor).max() / len(factor) for name, factor in factors.items()}
    return {
        "read": read,
        "chance": chance,
        "mig": np.mean([information_gap(np.concatenate(groups, 1), factor) for factor in factors.values()]),
        "group_gap": np.mean([np.diff(np.sort(read[name]))[-1] / (1 - chance[name]) for name in factors]),
        "dependence": group_dependence(groups)[~np.eye(len(groups), dtype=bool)].mean(),
    }


def nats_for_a_sentence(trained: Trained, table: pa.Table) -> dict[str, Any]:
    builder = ConditionBuilder(trained.config, trained.assets)
    meter = LossMeter(trained.network, trained.mesh, trained.config.eval.batch_size)
    targets, others = builder.targets(table), table.take(np.random.RandomState(0).permutation(table.num_rows))
    # The true rating is given, as it is to the posterior, so that it is not counted as the latents' doing.
    own, shuffled = (
        meter(trained.weights, dataclasses.replace(builder.of_split(rows, ()), rating=targets.rating), targets)
        for rows in (table, others)
    )
    length = targets.lengths().mean()
    return {
        "nats_from_latents": (own["inference_text"] - own["text"]) * length,
        "nats_from_ids": (shuffled["inference_text"] - own["inference_text"]) * length,
        "text_ppl": np.exp(own["inference_text"]),
        "kl": [value for name, value in own.items() if name.startswith("kl_")],
    }


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN")


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    figures = {}
    for path in arguments.runs:
        corpus = (run := RunFolder(path)).open_corpus()
        if not corpus.info.get("synthetic"):
            sys.exit(f"{path} was not trained on the sample, whose factors are known. Train without --data.")
        trained, table = open_cvae(run), pa.concat_tables([corpus.splits["validation"], corpus.splits["test"]])
        figures[path] = separation(read_latents(trained, table).groups, factors_of(table.to_pylist()))
        figures[path] |= nats_for_a_sentence(trained, table)
    return figures
