"""The whole of `tune`: choose the trials, train them, rank them on the validation split, and test the winner."""

import collections
import dataclasses
import hashlib
import itertools
import json
import logging
import math
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from etils import epath

from exrec_jax.config import loading
from exrec_jax.config.schema import Config
from exrec_jax.evaluation.metrics.registry import EXTRAS, METRICS
from exrec_jax.evaluation.results import SCORES_FILE, read_scores
from exrec_jax.jobs import sweep
from exrec_jax.jobs.sweep import Job
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system.errors import InputError, TrainingError, did_you_mean

# Trials that differ only in these share their weights.
_DECODING = ("decode.", "model.sample_prior")
_OF_THE_TASK = (
    "data.path",
    "data.events",
    "data.split_index",
    "data.max_words",
    "eval.",
    "persona.query",
    "sharding.",
    "name",
)
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER}):({_NUMBER})(:.*)?")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[(]*[\])])")
_MOST_TRIALS = 1000
_DRAWS_FOR_A_TRIAL = 50
_CHOICES = [name for name, metric in METRICS.items() if metric.better and metric.kind != "ranking"]
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Range:
    low: float
    high: float
    logarithmic: bool
    whole: bool = False

    def draw(self, source: random.Random) -> str:
        low, high, share = self.low, self.high + self.whole, source.random()
        value = low * (high / low) ** share if self.logarithmic else low + share * (high - low)
        value = min(max(math.floor(value) if self.whole else float(f"{value:.3g}"), self.low), self.high)
        return str(int(value) if self.whole else value)


@dataclasses.dataclass(frozen=True)
class Trial:
    """`values` are the searched keys' values as typed, and `config` is the whole config with them."""

    values: dict[str, str]
    config: Config

    def settings(self, decoding: bool) -> list[str]:
        """As for `--set`: the keys that only affect decoding, or the others."""
        return [f"{key}={value}" for key, value in self.values.items() if key.startswith(_DECODING) == decoding]

    @property
    def run(self) -> str:
        """The name of its run's folder, which does not depend on what else is tried."""
        return f"trial-{self._digest(decoding=False)}"

    @property
    def evaluation(self) -> str:
        return f"validation-{self._digest(decoding=True)}" if self.settings(decoding=True) else "validation"

    def _digest(self, decoding: bool) -> str:
        checked = loading.keys_of(self.config)
        values = {key: checked.get(key) for key in self.values if key.startswith(_DECODING) == decoding}
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:8]


def plan_trials(config: str, settings: Sequence[str], search: Sequence[str], count: int | None) -> list[Trial]:
    """Without a `count`, the whole grid. With a greater one, the trials begin with those of any smaller."""
    fixed = loading.parse_settings(settings)
    space = _parse_space(search, fixed)

    def trial(values: Mapping[str, str]) -> Trial:
        pairs = [f"{key}={value}" for key, value in values.items()]
        recipe = loading.read_recipe(config, fixed | loading.parse_settings(pairs))
        try:
            return Trial(dict(values), recipe.build())
        except InputError as error:
            raise InputError(f"Cannot try {' '.join(pairs)}. {error}") from error

    for key, values in space.items():
        if isinstance(values, _Range):
            corner = {other: _ends(each)[0] for other, each in space.items()}
            ends = [loading.keys_of(trial(corner | {key: end}).config).get(key) for end in _ends(values)]
            if not all(type(end) in (int, float) for end in ends):
                raise InputError(f"{key} takes no range of numbers. List its values, as in {key}=A,B.")
            space[key] = dataclasses.replace(values, whole=isinstance(ends[0], int))
    trials: dict[tuple[str, str], Trial] = {}
    for each in map(trial, _grid(space) if count is None else _draws(space, count)):
        trials.setdefault((each.run, each.evaluation), each)
        if len(trials) == count:
            break
    return list(trials.values())


def _parse_space(search: Sequence[str], fixed: Mapping[str, Any]) -> dict[str, list[str] | _Range]:
    space: dict[str, list[str] | _Range] = {}
    for word in search:
        key, _, text = (part.strip() for part in word.partition("="))
        values = [value.strip() for value in _COMMA_OUTSIDE_BRACKETS.split(text)]
        if not all(values):
            raise InputError(f"Cannot read {word!r}. --search takes KEY=A,B,C, KEY=LOW:HIGH or KEY=LOW:HIGH:log.")
        if key in space or key in fixed:
            raise InputError(f"{key} is given twice. Name it once, under either --search or --set.")
        if key == "seed":
            raise InputError("The best seed is luck. Repeat the winner over seeds with `exrec reproduce --seeds`.")
        if key.startswith(_OF_THE_TASK):
            raise InputError(f"{key} cannot be searched, since all trials must be scored alike. Give it with --set.")
        space[key] = _parse_range(word, found) if (found := _RANGE.fullmatch(text)) else values
    return space


def _parse_range(word: str, found: re.Match[str]) -> _Range:
    low, high, scale = float(found[1]), float(found[2]), found[3]
    if scale not in (None, ":log") or not low < high < math.inf or (scale and low <= 0):
        raise InputError(f"Cannot read {word!r}. A range is LOW:HIGH or, above 0, LOW:HIGH:log, with LOW below HIGH.")
    return _Range(low, high, logarithmic=bool(scale))


def _ends(values: list[str] | _Range) -> list[str]:
    return values if isinstance(values, list) else [f"{values.low:.15g}", f"{values.high:.15g}"]


def _grid(space: Mapping[str, list[str] | _Range]) -> Iterator[dict[str, str]]:
    lists = {key: values for key, values in space.items() if isinstance(values, list)}
    if ranges := [key for key in space if key not in lists]:
        raise InputError(f"{ranges[0]} is a range, which has no grid. Add --trials N, or list its values.")
    if (size := math.prod(map(len, lists.values()))) > _MOST_TRIALS:
        raise InputError(f"The grid has {size:,} points. List fewer values, or add --trials N to draw some of them.")
    return (dict(zip(lists, point, strict=True)) for point in itertools.product(*lists.values()))


def _draws(space: Mapping[str, list[str] | _Range], count: int) -> Iterator[dict[str, str]]:
    """Each key has its own seed, so their order does not matter. A small space runs out before `count`."""
    if not 1 <= count <= _MOST_TRIALS:
        raise InputError(f"--trials is {count}, but must be from 1 to {_MOST_TRIALS:,}.")
    sources, seen = {key: random.Random(key) for key in space}, set()
    for _ in range(count * _DRAWS_FOR_A_TRIAL):
        point = {key: _draw(values, sources[key]) for key, values in space.items()}
        if tuple(point.values()) not in seen:
            seen.add(tuple(point.values()))
            yield point


def _draw(values: list[str] | _Range, source: random.Random) -> str:
    # Python promises the same sequence in every version only for `random()`.
    return values[int(source.random() * len(values))] if isinstance(values, list) else values.draw(source)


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
    sweep.run_jobs(jobs, at_once, sweep.TRIAL_COMMAND)
    outcomes = _ranked([_outcome(trial, out) for trial in trials], metric)
    best = outcomes[0].trial
    chosen = [*settings, *best.settings(decoding=False), *best.settings(decoding=True)]
    winner = Job(best.run, config, data, out / best.run, chosen)
    if tested := [run for run in by_run if run != best.run and (out / run / "eval/test" / SCORES_FILE).exists()]:
        _log.warning("Warning: %s has test scores too. Do not choose between it and the winner.", ", ".join(tested))
    _log.info("The best on validation is %s. It alone is scored on test.", best.run)
    sweep.run_jobs([winner], 1)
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
    if METRICS[metric].kind == "perplexity":
        if not all(config.network for config in configs):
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
    sign = 1 if METRICS[metric].better == "lower" else -1
    return sorted(outcomes, key=lambda outcome: (outcome.score(metric) is None, sign * (outcome.score(metric) or 0)))
