"""The whole of `evaluate`: a run and a split in, a new folder of scores out."""

import functools
import os
from collections.abc import Mapping
from typing import Any

from etils import epath

from exrec_jax.config import loading
from exrec_jax.evaluation.folders import new_folder
from exrec_jax.evaluation.scoring import SCORING_KEYS, score_split, warn_of_leaks
from exrec_jax.nn import sharding
from exrec_jax.recommender.catalog import stored_amounts, stored_grounds
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system import machine
from exrec_jax.system.errors import InputError
from exrec_jax.training.trained import corpus_of, open_trained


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
    run.check_writable()
    corpus = corpus_of(run, data)
    trained = open_trained(run, config, sharding.make_mesh()) if config.model.has_network else None
    score = functools.partial(
        score_split, config, trained, stored_grounds(run), corpus, split, amounts=stored_amounts(run)
    )
    if not sharding.is_lead():
        return run.evaluations, score(run.evaluations)
    # eval/test stands for the run in tables, so only the run's own settings may take a damaged one's place.
    as_trained = not loading.differences(stored, config, ("sharding.",))
    with new_folder(run.evaluations, split, mend=as_trained) as folder:
        return folder, score(folder)
