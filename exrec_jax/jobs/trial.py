"""One process of `tune`: trains a run, and scores each of its trials on the validation split alone."""

import argparse
import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from exrec_jax.config import loading
from exrec_jax.evaluation.results import whole_scores
from exrec_jax.evaluation.scoring import score_split, scoring_keys, scoring_settings
from exrec_jax.jobs import training
from exrec_jax.recommender.recommender import Recommender
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system import cli, machine
from exrec_jax.system.errors import Diverged

_log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    """Takes the flags of `train`, and `--evaluations`: JSON that gives the decoding settings for each folder."""
    parser = argparse.ArgumentParser("exrec tune")
    for flag in ("--config", "--data", "--workdir", "--evaluations"):
        parser.add_argument(flag)
    cli.add_set_flag(parser)
    return cli.run(parser, _try, argv)


def _try(arguments: argparse.Namespace) -> None:
    machine.keep_freed_memory()
    plan = training.plan(
        arguments.config, arguments.data, arguments.workdir, loading.parse_settings(arguments.settings)
    )
    try:
        training.train(*plan, test=False)
    except Diverged:
        _log.warning("Warning: the loss of %s became NaN or infinite, so it cannot win.", plan.run.path)
        return
    # A run that won an earlier search has stored that trial's decoding.
    scoring = scoring_keys(plan.config)
    for name, decoding in json.loads(arguments.evaluations).items():
        _validate(plan.run, scoring | loading.parse_settings(decoding), name)


def _validate(run: RunFolder, settings: Mapping[str, Any], name: str) -> None:
    config, folder = loading.build(loading.keys_of(run.config()) | dict(settings)), run.evaluations / name
    stored = whole_scores(folder)
    if stored and stored["settings"] == scoring_settings(config, run.manifest()["best_step"]):
        return
    _log.info("Scoring %s.", folder)
    score_split(Recommender.load(config, run), run.open_corpus(), "validation", folder)
