"""The whole of `evaluate`: a run and a split in, a new folder of scores out."""

import os
from collections.abc import Mapping
from typing import Any

from etils import epath

from exrec_jax import machine, sharding
from exrec_jax.config import loading
from exrec_jax.errors import InputError
from exrec_jax.evaluation.scoring import SCORING_KEYS, score_split, warn_of_leaks
from exrec_jax.generation.conditions import ConditionBuilder
from exrec_jax.runs.folder import RunFolder
from exrec_jax.runs.trained import corpus_of, open_trained


def evaluate_run(
    path: str | os.PathLike[str], split: str, settings: Mapping[str, Any], data: str | None = None
) -> tuple[epath.Path, dict[str, Any]]:
    """Scores a run again into a new folder, and returns that folder and its scores."""
    run = RunFolder(path)
    stored = run.config()
    config = loading.changed(stored, {"sharding.multihost": False, **settings})
    if fixed := loading.differences(stored, config, except_for=(*SCORING_KEYS, "seed")):
        raise InputError(
            f"Training has fixed {', '.join(fixed)}. `evaluate` can change seed, decode.*, eval.*, grounding.*, "
            "sharding.*, persona.query and model.sample_prior; for the rest, train again."
        )
    sharding.join_hosts(config.sharding.multihost)
    machine.use_compilation_cache()
    warn_of_leaks(config)
    corpus, trained = corpus_of(run, data), open_trained(run, config, sharding.make_mesh())
    folder, number = run.evaluations / split, 1
    while (folder / "scores.json").exists():
        number += 1
        folder = run.evaluations / f"{split}-{number}"
    return folder, score_split(trained, ConditionBuilder(config, trained.assets), corpus, split, folder)
