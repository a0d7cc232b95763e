"""The numbers of a results table: means, spreads, differences and breakdowns."""

import collections
import dataclasses
import logging
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from exrec_jax.evaluation.metrics.bootstrap import Difference, RowStats, difference, mean_of_known, resample
from exrec_jax.evaluation.metrics.inputs import Context, Predictions
from exrec_jax.evaluation.metrics.registry import (
    EXTRAS,
    KEPT_BY_ROW,
    MAIN_METRICS,
    METRICS,
    RANKING,
    RANKING_FLOORS,
    in_order,
    resampled,
)
from exrec_jax.evaluation.metrics.scorer import measure
from exrec_jax.evaluation.results import WORDS
from exrec_jax.reporting.evaluations import UNKNOWN, Evaluation, corpora_of
from exrec_jax.reporting.systems import System, check_comparable, floor_systems, rankers_of
from exrec_jax.system.errors import InputError, Unavailable, did_you_mean

# Each breakdown's column, and whose training reviews it counts.
BREAKDOWNS = {"history": "user", "item_history": "item"}
_Count = Callable[[Evaluation, Mapping[str, Any]], int]
_log = logging.getLogger(__name__)


@dataclasses.dataclass
class SystemScores:
    """One system's figures on all test rows, or on one `band` of a breakdown."""

    name: str
    sees: tuple[str, ...]
    runs: int
    rows: int
    means: dict[str, float]
    deviations: dict[str, float]
    is_floor: bool = False
    vocabulary: str = WORDS
    band: str = "all"
    differences: dict[str, Difference] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Comparison:
    """`lines` are in the order shown: floors, then models by what they saw. `result` is one of their scores.json.

    `rankers` are the lines for `ranking_metrics`, whose rows are users. Either kind of line may be absent.
    `unlike` are the metrics that were not measured in one way for all models.
    """

    lines: list[SystemScores]
    metrics: list[str]
    rankers: list[SystemScores]
    ranking_metrics: list[str]
    breakdowns: dict[str, list[SystemScores]]
    result: Mapping[str, Any]
    splits: int
    against: str | None
    notes: list[str]
    unlike: list[str]


def compare_systems(
    models: Sequence[System],
    *,
    metrics: Sequence[str] = (),
    against: str | None = None,
    by: Sequence[str] = (),
    corpus: str | None = None,
) -> Comparison:
    """`by` names `BREAKDOWNS`. That by item reads `corpus`, or else the runs' own."""
    check_comparable(models)
    floors, explainers = floor_systems(models), [system for system in models if not system.only_ranks]
    systems = [system for system in floors if system.floor not in RANKING_FLOORS]
    systems += sorted(explainers, key=lambda system: (0 if system.sees == UNKNOWN else len(system.sees), system.sees))
    lines = [_line(system, [system.scores(each) for each in system.evaluations]) for system in systems]
    rankers = [_ranker(each) for each in (*floors, *rankers_of(models)) if each.floor in (None, *RANKING_FLOORS)]
    chosen = choose_metrics(metrics, lines + rankers)
    _warn_of_lacking(models, [name for name in chosen if name in metrics])
    shown, ranking = [name for name in chosen if name not in RANKING], [name for name in chosen if name in RANKING]
    if len(explainers) < len(models):
        ranking = ranking or RANKING
    if rankers and ranking and not (explainers and shown):
        if against is not None or by:
            raise InputError("Scores of recommendations have no bootstrap or breakdown. Drop --against and --by-*.")
        lines, shown = [], []
    if against is not None:
        _add_differences(lines, systems, against, shown)
    unlike = _unlike(models, shown + ranking)
    notes, breakdowns = _notes(explainers, shown, unlike), {}
    for column in by:
        try:
            breakdowns[column] = _breakdown(systems, shown, _counter(column, models, corpus), BREAKDOWNS[column])
        except Unavailable as reason:
            notes.append(f"There is no breakdown by the {BREAKDOWNS[column]}'s history: {reason}.")
            _log.warning("Warning: %s", notes[-1])
    return Comparison(
        lines=lines,
        metrics=shown,
        rankers=rankers if ranking else [],
        ranking_metrics=ranking,
        breakdowns=breakdowns,
        result=(explainers or models)[0].evaluations[0].result,
        splits=len(systems[0].evaluations),
        against=against,
        notes=notes,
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


def _ranker(system: System) -> SystemScores:
    users = [(each.result.get("ranking") or {}).get("users", 0) for each in system.evaluations]
    return dataclasses.replace(_line(system, list(map(system.scores, system.evaluations)), users), sees=())


def _warn_of_lacking(models: Sequence[System], asked: Sequence[str]) -> None:
    """Says why a column that was asked for is empty, or has gaps where runs did not compute an extra."""
    for name in asked:
        lacking = [system for system in models if name not in system.scores(system.evaluations[0])]
        if lacking and (name in EXTRAS or len(lacking) == len(models)):
            extra = f" --set eval.extras={name}" * (name in EXTRAS)
            cure = f"if the model gives it, run `exrec evaluate RUN{extra}` and compare the folder that it prints"
            cure = lacking[0].evaluations[0].result["unavailable"].get(name, cure)
            _log.warning("Warning: %s is missing for %s: %s.", name, "; ".join(each.name for each in lacking), cure)


def _mean_by_split(evaluations: Sequence[Evaluation], values: Sequence[Any]) -> np.ndarray:
    splits = collections.defaultdict(list)
    for evaluation, value in zip(evaluations, values, strict=True):
        splits[evaluation.corpus].append(value)
    return np.mean([np.mean(seeds, axis=0) for seeds in splits.values()], axis=0)


def _by_row() -> list[str]:
    """The metrics that can be had again for any choice of rows."""
    return resampled() + KEPT_BY_ROW


def _stats(
    system: System, evaluation: Evaluation, rows: Sequence[Mapping[str, Any]], metrics: Sequence[str]
) -> dict[str, RowStats]:
    context = Context(evaluation.result["protocol"], tuple(evaluation.result["rating_range"]))
    stats = measure(Predictions.from_rows(rows), context, set(metrics) & set(resampled())).row_stats
    for name in KEPT_BY_ROW:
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
            f"{against} has none of the table's metrics that can be resampled ({', '.join(_by_row())}). "
            "Choose another row, or other --metrics."
        )
    for line, system in zip(lines, systems, strict=True):
        if line.name != against:
            own = averaged(system)
            line.differences = {name: difference(own[name], baseline[name]) for name in own if name in baseline}


def _counter(column: str, models: Sequence[System], corpus: str | None) -> _Count:
    """A row of predictions.jsonl has its user's number of training reviews, but not its item's."""
    if column == "history":
        return lambda _, row: row["history"]
    evaluations = [each for system in models for each in system.evaluations]
    corpora = corpora_of(evaluations, corpus, "Items' reviews are counted in the corpus")
    counts = {digest: collections.Counter(each.splits["train"]["item"].to_pylist()) for digest, each in corpora.items()}
    return lambda evaluation, row: counts[evaluation.corpus][row["item"]]


def _breakdown(systems: Sequence[System], metrics: Sequence[str], count: _Count, owner: str) -> list[SystemScores]:
    """Scores each band on its own, so that a constant sentence's lift is 0 in every band."""
    if set(metrics).isdisjoint(_by_row()):
        raise Unavailable(f"it covers only {', '.join(_by_row())}")
    bands = _bands([count(each, row) for each in systems[0].evaluations for row in each.predictions()])
    if len(bands) < 2:
        raise Unavailable(f"every row's {owner} has the same number of training reviews ({next(iter(bands), 0)})")
    lines = collections.defaultdict(list)
    for system in systems:
        found = collections.defaultdict(list)
        for evaluation in system.evaluations:
            rows = system.predictions(evaluation)
            for label, band in bands.items():
                if inside := [row for row in rows if count(evaluation, row) in band]:
                    stats = _stats(system, evaluation, inside, metrics)
                    found[label].append((evaluation, {name: each.value for name, each in stats.items()}, len(inside)))
        for label, results in found.items():
            evaluations, scores, sizes = zip(*results, strict=True)
            line = _line(dataclasses.replace(system, evaluations=evaluations), scores, sizes)
            if line.means:
                lines[label].append(dataclasses.replace(line, band=label))
    return [line for label in bands for line in lines[label]]


def _bands(counts: Sequence[int]) -> dict[str, range]:
    """The rows that count 0, then the others, cut as near to their quarters as equal counts allow."""
    values, sizes = np.unique([count for count in counts if count], return_counts=True)
    shares = sizes.cumsum()[:-1] / sizes.sum()
    cuts = {1 + int(abs(shares - quarter).argmin()) for quarter in (0.25, 0.5, 0.75) if len(shares)}
    bands = [range(1)] * (0 in counts)
    bands += [range(part[0], part[-1] + 1) for part in np.split(values, sorted(cuts)) if len(part)]
    return {f"{band[0]} to {band[-1]}" if len(band) > 1 else str(band[0]): band for band in bands}


def _unlike(models: Sequence[System], metrics: Sequence[str]) -> list[str]:
    results = [(each.corpus, each.result) for system in models for each in system.evaluations]
    ways = {
        name: {(split, result["signatures"][name]) for split, result in results if name in result["scores"]}
        for name in KEPT_BY_ROW
    }
    users = {(split, ranking["users"]) for split, result in results if (ranking := result.get("ranking"))}
    ways |= dict.fromkeys(RANKING, users)
    return [name for name in metrics if name in ways and len(ways[name]) > len(dict(ways[name]))]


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
        if name in metrics
    ]
    if files := [system for system in models if system.evaluations[0].scored]:
        names = "; ".join(system.name for system in files)
        notes.append(f"Other programs' outputs, put in the corpus's form and scored here: {names}.")
        if any(system.sees != UNKNOWN for system in files):
            notes.append("What they see is as declared, and was not checked.")
    if any(system.evaluations[0].synthetic for system in models):
        notes.append("The reviews are the built-in synthetic sample.")
    for system in models:
        for name in metrics:
            count = sum(name in system.scores(evaluation) for evaluation in system.evaluations)
            if 0 < count < len(system.evaluations):
                notes.append(
                    f"{system.name}: only {count} of {len(system.evaluations)} runs have {name}; it is left out."
                )
    return notes
