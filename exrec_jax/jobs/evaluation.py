"""The whole of `evaluate`: a run and a split in, a new folder of scores out."""

import os
from collections.abc import Mapping
from typing import Any

from etils import epath

from exrec_jax.config import loading
from exrec_jax.evaluation.results import new_folder
from exrec_jax.evaluation.scoring import score_split, warn_of_leaks
from exrec_jax.jobs import requirements
from exrec_jax.models.interface import MayChange
from exrec_jax.nn import sharding
from exrec_jax.recommender.recommender import Recommender
from exrec_jax.runs.folder import RunFolder


def evaluate_run(
    path: str | os.PathLike[str], split: str, settings: Mapping[str, Any], data: str | None = None
) -> tuple[epath.Path, dict[str, Any]]:
    """Scores a run again into a new folder, and returns that folder and its scores."""
    run = RunFolder(path)
    stored = run.config()
    config = loading.changed_for(MayChange.ON_EVALUATE, stored, {"sharding.multihost": False, **settings})
    requirements.check_packages(config)
    with sharding.jax_job(config.sharding.multihost):
        warn_of_leaks(config)
        run.check_writable()
        corpus, recommender = run.open_corpus(data), Recommender.load(config, run)
        if not sharding.is_lead():
            return run.evaluations, score_split(recommender, corpus, split, run.evaluations)
        # eval/test stands for the run in tables, so only the run's own settings may take a damaged one's place.
        as_trained = not loading.differences(stored, config, ("sharding.",))
        with new_folder(run.evaluations, split, mend=as_trained) as folder:
            return folder, score_split(recommender, corpus, split, folder)
