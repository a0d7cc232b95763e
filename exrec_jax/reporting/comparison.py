"""The numbers of a results table: means, spreads, differences and the breakdown by history."""

import collections
import dataclasses
import itertools
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exrec_jax.evaluation.metrics.bootstrap import Difference, RowStats, difference, mean_of_known, resample
from exrec_jax.evaluation.metrics.inputs import Context, Predictions
from exrec_jax.evaluation.metrics.registry import (
    JUDGED,
    MAIN_METRICS,
    METRICS,
    RANKING,
    RANKING_FLOORS,
    in_order,
    resampled,
)
from exrec_jax.evaluation.metrics.scorer import measure
from exrec_jax.evaluation.results import WORDS
from exrec_jax.reporting.evaluations import UNKNOWN, Evaluation
from exrec_jax.reporting.systems import System, check_comparable, floor_systems
from exrec_jax.system.errors import InputError, did_you_mean


@dataclasses.dataclass
class SystemScores:
    """One system's figures on all test rows, or on those whose user has a `history` of some length."""

    name: str
    sees: tuple[str, ...]
    runs: int
    rows: int
    means: dict[str, float]
    deviations: dict[str, float]
    is_floor: bool = False
    vocabulary: str = WORDS
    history: str = "all"
    differences: dict[str, Difference] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Comparison:
    """`lines` are in the order shown: floors, then models by what they saw. `result` is one of their scores.json.

    `unlike` are the metrics that were not measured in one way for all models.
    """

    lines: list[SystemScores]
    breakdown: list[SystemScores]
    metrics: list[str]
    result: Mapping[str, Any]
    splits: int
    against: str | None
    notes: list[str]
    unlike: list[str]


def compare_systems(
    models: Sequence[System], *, metrics: Sequence[str] = (), against: str | None = None, by_history: bool = False
) -> Comparison:
    check_comparable(models)
    ranking = not {"all", *RANKING}.isdisjoint(metrics)
    floors = [system for system in floor_systems(models) if ranking or system.floor not in RANKING_FLOORS]
    systems = floors + sorted(
        models, key=lambda system: (0 if system.sees == UNKNOWN else len(system.sees), system.sees)
    )
    lines = [_line(system, [system.scores(each) for each in system.evaluations]) for system in systems]
    shown = choose_metrics(metrics, lines)
    if against is not None:
        _add_differences(lines, systems, against, shown)
    unlike = _unlike(models, shown)
    return Comparison(
        lines=lines,
        breakdown=_breakdown(systems, shown) if by_history else [],
        metrics=shown,
        result=models[0].evaluations[0].result,
        splits=len(systems[0].evaluations),
        against=against,
        notes=_notes(models, shown, unlike),
        unlike=unlike,
    )


def choose_metrics(asked: Sequence[str], lines: Sequence[SystemScores] = ()) -> list[str]:
    """Returns those `asked` for; for none the main ones that some line has, and for `all` all of those."""
    present = in_order(dict.fromkeys(name for line in lines for name in line.means))
    for name in asked:
        if name not in (known := ["all", *METRICS, *present]):
            raise InputError(f"Unknown metric {name!r}: choose from {', '.join(METRICS)}.{did_you_mean(name, known)}")
    if "all" in asked:
        return present
    return list(dict.fromkeys(asked)) or [name for name in present if name in MAIN_METRICS]


def check_row_exists(name: str, names: Sequence[str]) -> None:
    if name not in names:
        raise InputError(f"No row is called {name!r}. The rows are: {'; '.join(names)}.{did_you_mean(name, names)}")


def _line(system: System, scores: Sequence[Mapping[str, float]], rows: Sequence[int] | None = None) -> SystemScores:
    """Averages over seeds and then over splits. A metric that some repetition lacks is left out, not half averaged."""
    evaluations = system.evaluations
    values = {name: [each[name] for each in scores] for name in scores[0] if all(name in each for each in scores)}
    return SystemScores(
        name=system.name,
        sees=system.sees,
        runs=len(scores),
        rows=round(statistics.fmean(rows or [each.result["rows"] for each in evaluations])),
        means={name: float(_mean_by_split(evaluations, each)) for name, each in values.items()},
        deviations={name: statistics.stdev(each) for name, each in values.items() if len(each) > 1},
        is_floor=system.floor is not None,
        vocabulary=WORDS if system.floor else evaluations[0].result["vocabulary"],
    )


def _mean_by_split(evaluations: Sequence[Evaluation], values: Sequence[Any]) -> np.ndarray:
    splits = collections.defaultdict(list)
    for evaluation, value in zip(evaluations, values, strict=True):
        splits[evaluation.corpus].append(value)
    return np.mean([np.mean(seeds, axis=0) for seeds in splits.values()], axis=0)


def _stats(
    system: System, evaluation: Evaluation, rows: Sequence[Mapping[str, Any]], metrics: Sequence[str]
) -> dict[str, RowStats]:
    context = Context(evaluation.result["protocol"], tuple(evaluation.result["rating_range"]))
    stats = measure(Predictions.from_rows(rows), context, set(metrics) & set(resampled())).row_stats
    for name in JUDGED:
        if np.isfinite(values := np.array([row.get(name) for row in rows], float)).any():
            stats[name] = mean_of_known(values)
    return {name: metric for name, metric in stats.items() if name in metrics and name in system.scores(evaluation)}


def _add_differences(
    lines: Sequence[SystemScores], systems: Sequence[System], against: str, metrics: Sequence[str]
) -> None:
    names = [system.name for system in systems]
    check_row_exists(against, names)
    draws: dict[tuple[System, Evaluation, str], np.ndarray] = {}
    for seed, corpus in enumerate(sorted(each.corpus for each in systems[0].evaluations)):
        stats, pairs = {}, None
        for system in systems:
            for evaluation in (each for each in system.evaluations if each.corpus == corpus):
                rows = system.predictions(evaluation)
                own_pairs = [(row["user"], row["item"], row["reference"]) for row in rows]
                if own_pairs != (pairs := pairs or own_pairs):
                    raise InputError(
                        f"The rows of {evaluation.name} are not those of the other runs, in the same order, so they "
                        f"cannot be paired. Score again with `exrec evaluate {evaluation.run}`."
                    )
                for name, metric in _stats(system, evaluation, rows, metrics).items():
                    stats[system, evaluation, name] = metric
        if stats:
            draws |= zip(stats, resample(list(stats.values()), seed), strict=True)

    def averaged(system: System) -> dict[str, np.ndarray]:
        return {
            name: _mean_by_split(system.evaluations, [draws[system, each, name] for each in system.evaluations])
            for name in metrics
            if all((system, each, name) in draws for each in system.evaluations)
        }

    baseline = averaged(systems[names.index(against)])
    if not baseline:
        raise InputError(
            f"{against} has none of the table's metrics that can be resampled ({', '.join(resampled() + JUDGED)}). "
            "Choose another row, or other --metrics."
        )
    for line, system in zip(lines, systems, strict=True):
        if line.name != against:
            own = averaged(system)
            line.differences = {name: difference(own[name], baseline[name]) for name in own if name in baseline}


def _breakdown(systems: Sequence[System], metrics: Sequence[str]) -> list[SystemScores]:
    """Scores each band of history on its own, so that a constant sentence's lift is 0 in every band."""
    bands = _bands([row["history"] for each in systems[0].evaluations for row in each.predictions()])
    lines = collections.defaultdict(list)
    for system in systems:
        found = collections.defaultdict(list)
        for evaluation in system.evaluations:
            rows = system.predictions(evaluation)
            for label, band in bands.items():
                if inside := [row for row in rows if row["history"] in band]:
                    stats = _stats(system, evaluation, inside, metrics)
                    found[label].append((evaluation, {name: each.value for name, each in stats.items()}, len(inside)))
        for label, results in found.items():
            evaluations, scores, sizes = zip(*results, strict=True)
            line = _line(dataclasses.replace(system, evaluations=evaluations), scores, sizes)
            if line.means:
                lines[label].append(dataclasses.replace(line, history=label))
    return [line for label in bands for line in lines[label]]


def _bands(lengths: Sequence[int]) -> dict[str, range]:
    """Users without history, then the quarters of the other rows, merged where many rows have one length."""
    known = [length for length in lengths if length] or [1]
    tops = np.quantile(known, [0.25, 0.5, 0.75, 1], method="lower")
    edges = sorted({0, 1, *(int(top) + 1 for top in tops)})
    bands = [range(start, stop) for start, stop in itertools.pairwise(edges)]
    return {f"{band[0]} to {band[-1]}" if len(band) > 1 else str(band[0]): band for band in bands}


def _unlike(models: Sequence[System], metrics: Sequence[str]) -> list[str]:
    evaluations = [each for system in models for each in system.evaluations]
    splits, unlike = len({each.corpus for each in evaluations}), set()
    for name in JUDGED:
        if len({each.result["signatures"][name] for each in evaluations if name in each.result["scores"]}) > splits:
            unlike.add(name)
    ranked = {(each.corpus, ranking["users"]) for each in evaluations if (ranking := each.result.get("ranking"))}
    if len(ranked) > len(dict(ranked)):
        unlike.update(RANKING)
    return [name for name in metrics if name in unlike]


def _notes(models: Sequence[System], metrics: Sequence[str], unlike: Sequence[str]) -> list[str]:
    signatures = dict.fromkeys(
        f"{name}: {signature}."
        for system in models
        for evaluation in system.evaluations
        for name, signature in evaluation.result["signatures"].items()
        if any(metric.startswith(name) for metric in metrics)
    )
    notes = list(signatures)
    notes += [
        f"The runs' {name} was not judged in one way, so it does not compare between them."
        for name in unlike
        if name in JUDGED
    ]
    if set(RANKING) & set(unlike):
        notes.append("The runs' recommendations were scored on different users, so they do not compare.")
    if any(system.sees == UNKNOWN for system in models):
        notes.append("Rows that see \"unknown\" are other programs' outputs, put in the corpus's form and scored here.")
    if models[0].evaluations[0].synthetic:
        notes.append("The reviews are the built-in synthetic sample.")
    for system in models:
        for name in metrics:
            count = sum(name in system.scores(evaluation) for evaluation in system.evaluations)
            if 0 < count < len(system.evaluations):
                notes.append(
                    f"{system.name}: only {count} of {len(system.evaluations)} runs have {name}; it is left out."
                )
    return notes
