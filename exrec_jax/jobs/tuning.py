"""The whole of `tune`: train the trials, rank them on the validation split, and score the winner on test."""

import collections
import dataclasses
import json
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from etils import epath

from exrec_jax.evaluation.folders import read_scores
from exrec_jax.evaluation.metrics.names import EXTRAS, LOWER_IS_BETTER, METRICS, NEITHER_IS_BETTER, RANKING
from exrec_jax.evaluation.results import SCORES_FILE
from exrec_jax.jobs import sweep_runner
from exrec_jax.jobs.search import Trial, plan_trials
from exrec_jax.jobs.sweep import Job
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system.errors import InputError, TrainingError, did_you_mean

_CHOICES = [name for name in METRICS if name not in (*RANKING, *NEITHER_IS_BETTER)]
_log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """A trial with its validation scores.json, or with None if its training diverged."""

    trial: Trial
    result: dict[str, Any] | None

    def score(self, metric: str) -> float | None:
        return self.result["scores"].get(metric) if self.result else None


@dataclasses.dataclass(frozen=True)
class _TrialsOfARun(Job):
    trials: Sequence[Trial]

    @property
    def arguments(self) -> list[str]:
        evaluations = {trial.evaluation: trial.settings(decoding=True) for trial in self.trials}
        return [*super().arguments, "--evaluations", json.dumps(evaluations)]


def tune(
    config: str,
    search: Sequence[str],
    metric: str,
    out: epath.Path,
    *,
    data: str | None,
    settings: Sequence[str],
    count: int | None,
    at_once: int,
) -> tuple[list[Outcome], Job]:
    """Returns the trials, best first, and the `exrec train` command of the winner, which it has run."""
    trials = plan_trials(config, settings, search, count)
    _check(trials, metric)
    if metric in EXTRAS and metric not in (extras := trials[0].config.eval.extras):
        settings = [*settings, f"eval.extras={','.join([*extras, metric])}"]
    by_run = collections.defaultdict(list)
    for trial in trials:
        by_run[trial.run].append(trial)
    jobs = [
        _TrialsOfARun(run, config, data, out / run, [*settings, *own[0].settings(decoding=False)], own)
        for run, own in by_run.items()
    ]
    _log.info("Trials: %d. Runs to train for them: %d.", len(trials), len(jobs))
    sweep_runner.run_jobs(jobs, at_once, sweep_runner.TRIAL_COMMAND)
    outcomes = _ranked([_outcome(trial, out) for trial in trials], metric)
    best = outcomes[0].trial
    chosen = [*settings, *best.settings(decoding=False), *best.settings(decoding=True)]
    winner = Job(best.run, config, data, out / best.run, chosen)
    if tested := [run for run in by_run if run != best.run and (out / run / "eval/test" / SCORES_FILE).exists()]:
        _log.warning("Warning: %s has test scores too. Do not choose between it and the winner.", ", ".join(tested))
    _log.info("The best on validation is %s. It alone is scored on test.", best.run)
    sweep_runner.run_jobs([winner], 1)
    return outcomes, winner


def _check(trials: Sequence[Trial], metric: str) -> None:
    """Finds now what would otherwise show itself after hours of training."""
    if metric not in _CHOICES:
        raise InputError(
            f"--metric cannot be {metric!r}: choose from {', '.join(_CHOICES)}.{did_you_mean(metric, _CHOICES)}"
        )
    configs = [trial.config for trial in trials]
    if configs[0].sharding.multihost:
        raise InputError("A search runs on one host. Add --set sharding.multihost=false.")
    if any(config.sees != configs[0].sees for config in configs):
        raise InputError(
            "Some trials would see more of a held-out row than others, so their scores would not compare. "
            "Search them apart, or add --set eval.keywords=none."
        )
    if metric in ("text_ppl", "word_ppl"):
        if not all(config.model.has_network for config in configs):
            raise InputError(f"A model without a network has no {metric}. Choose another --metric, such as lift.")
        if any(key.startswith("decode.") for key in trials[0].values):
            raise InputError(f"decode.* has no effect on {metric}. Choose another --metric, such as lift.")


def _outcome(trial: Trial, out: epath.Path) -> Outcome:
    run = RunFolder(out / trial.run)
    return Outcome(
        trial, read_scores(run.evaluations / trial.evaluation) if run.manifest()["status"] == "complete" else None
    )


def _ranked(outcomes: Sequence[Outcome], metric: str) -> list[Outcome]:
    """Of equal trials the earlier wins. Those without the metric come last."""
    results = [outcome.result for outcome in outcomes if outcome.result]
    if not results:
        raise TrainingError("The loss of every trial became NaN or infinite. Search lower learning rates.")
    cure = "The same command with another --metric trains nothing again."
    if all(outcome.score(metric) is None for outcome in outcomes):
        reason = results[0]["unavailable"].get(metric, "this model does not give it")
        raise InputError(f"No trial has {metric}: {reason}. {cure}")
    if metric == "text_ppl" and len({result["vocabulary"] for result in results}) > 1:
        raise InputError(f"The trials have different vocabularies, so their text_ppl does not compare. {cure}")
    sign = 1 if metric in LOWER_IS_BETTER else -1
    return sorted(outcomes, key=lambda outcome: (outcome.score(metric) is None, sign * (outcome.score(metric) or 0)))
