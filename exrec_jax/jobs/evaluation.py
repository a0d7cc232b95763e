"""The whole of `evaluate`: a run and a split in, a new folder of scores out."""

import functools
import os
from collections.abc import Mapping
from typing import Any

from etils import epath

from exrec_jax.config import loading
from exrec_jax.evaluation.folders import new_folder
from exrec_jax.evaluation.scoring import score_split, warn_of_leaks
from exrec_jax.models.interface import MayChange
from exrec_jax.nn import sharding
from exrec_jax.recommender.recommender import Recommender
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system import machine


def evaluate_run(
    path: str | os.PathLike[str], split: str, settings: Mapping[str, Any], data: str | None = None
) -> tuple[epath.Path, dict[str, Any]]:
    """Scores a run again into a new folder, and returns that folder and its scores."""
    run = RunFolder(path)
    stored = run.config()
    config = loading.changed_for(MayChange.ON_EVALUATE, stored, {"sharding.multihost": False, **settings})
    sharding.join_hosts(config.sharding.multihost)
    machine.use_compilation_cache()
    warn_of_leaks(config)
    run.check_writable()
    corpus = run.open_corpus(data)
    score = functools.partial(score_split, Recommender.load(config, run), corpus, split)
    if not sharding.is_lead():
        return run.evaluations, score(run.evaluations)
    # eval/test stands for the run in tables, so only the run's own settings may take a damaged one's place.
    as_trained = not loading.differences(stored, config, ("sharding.",))
    with new_folder(run.evaluations, split, mend=as_trained) as folder:
        return folder, score(folder)
