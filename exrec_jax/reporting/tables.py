"""A comparison, or the trials of a search, laid out as tables of text and figures for Markdown, LaTeX or HTML."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from exrec_jax.evaluation.metrics.bootstrap import RESAMPLES
from exrec_jax.evaluation.metrics.registry import PROTOCOLS, better_side, format_value
from exrec_jax.evaluation.results import WORDS
from exrec_jax.reporting.comparison import BREAKDOWNS, Comparison, SystemScores
from exrec_jax.reporting.evaluations import UNKNOWN
from exrec_jax.reporting.published import DATA_SETS, Publication

NO_VALUE = "-"
_LEVELS = (0.05, 0.01)
_SPREAD = "Mean ± standard deviation over seeds and splits."
# These show a winner that says one thing to everyone, or nothing.
_BESIDE = ("rouge1_f", "lift", "usr")


@dataclasses.dataclass(frozen=True)
class Score:
    """A figure of a table. `place` is 1 for the best and 2 for the second; `stars` mark a significant difference."""

    mean: str
    deviation: str = ""
    footnote: str = ""
    place: int | None = None
    stars: str = ""

    def __str__(self) -> str:
        return self.mean + f" ± {self.deviation}" * bool(self.deviation) + self.footnote


Cell = str | Score


@dataclasses.dataclass(frozen=True)
class ResultsTable:
    """Each of `groups` is rows that belong together. The first `labels` columns are words and the rest figures.

    `legend` explains places, stars and arrows, for the formats that show them, and `plain_legend` takes its place
    in the others.
    """

    header: list[str]
    groups: Sequence[Sequence[Sequence[Cell]]]
    labels: int
    caption: str
    key: str = "results"
    legend: str = ""
    plain_legend: str = ""


def lay_out(comparison: Comparison, publications: Sequence[Publication] = ()) -> list[ResultsTable]:
    tables = [_results(comparison)] if comparison.lines else []
    if comparison.against is not None:
        tables.append(_differences(comparison))
    tables += [_breakdown(comparison, column) for column in comparison.breakdowns]
    if comparison.rankers:
        tables.append(_recommendations(comparison))
    return tables + [_beside_published(comparison, each, number) for number, each in enumerate(publications, 1)]


def arrow(column: str) -> str:
    """Points to the better side of a metric."""
    return {"higher": "↑", "lower": "↓", None: ""}[better_side(column)]


def sees_label(sees: Sequence[str]) -> str:
    return ", ".join(sees) or "nothing"


def _results(comparison: Comparison) -> ResultsTable:
    metrics, result = comparison.metrics, comparison.result
    lines = [line for line in comparison.lines if not line.is_floor or line.means.keys() & set(metrics)]
    rows = f"{lines[0].rows:,} {result['split']} rows"
    sentences = [
        f"Protocol {result['protocol']} ({PROTOCOLS[result['protocol']]}), "
        f"references cut to {result['max_words']} words, "
        + (f"{comparison.splits} splits of about {rows}." if comparison.splits > 1 else f"{rows}."),
        '"sees" is what a model was given of the row that it explains, besides the user and the item.',
        "The rows without a number of runs are floors, which need no training.",
    ]
    if any(line.deviations for line in lines):
        sentences.append(_SPREAD)
    usual = _usual_vocabulary(comparison)
    if "text_ppl" in metrics and (others := sorted({line.vocabulary for line in lines} - {usual})):
        sentences.append(f"† Over another vocabulary ({'; '.join(others)}), so not comparable with the unmarked.")

    def cells(line: SystemScores) -> list[Cell]:
        runs = "" if line.is_floor else str(line.runs)
        return [line.name, sees_label(line.sees), runs, *_figures(line, metrics, usual, lines, comparison.unlike)]

    legend = _legend(lines)
    if comparison.against is not None:
        untested = [name for name in metrics if not any(name in line.differences for line in lines)]
        legend += (
            f" * and ** mark a difference from {comparison.against}, either way, at p < {_LEVELS[0]} and "
            f"p < {_LEVELS[1]} in a paired bootstrap" + f" (not tested: {', '.join(untested)})" * bool(untested) + "."
        )
    lower = [name for name in metrics if better_side(name) == "lower"]
    return ResultsTable(
        ["run", "sees", "runs", *metrics],
        _by_sees(lines, cells),
        2,
        " ".join(sentences + comparison.notes),
        legend=legend,
        plain_legend=f"Lower is better for {', '.join(lower)}." if lower else "",
    )


def _recommendations(comparison: Comparison) -> ResultsTable:
    lines, metrics = comparison.rankers, comparison.ranking_metrics
    # A mark would read as a model's win unless there are rankers to choose between.
    rivals = lines if sum(not line.is_floor for line in lines) > 1 else []

    def cells(line: SystemScores) -> list[Cell]:
        figures = _figures(line, metrics, WORDS, rivals, comparison.unlike)
        return [line.name, sees_label(line.sees), "" if line.is_floor else str(line.runs), *figures]

    users = (
        f"{'about ' * (comparison.splits > 1)}{lines[-1].rows:,} users who liked a {comparison.result['split']} item"
    )
    caption = (
        f"Ten recommendations for each of {users}. They come from a run's ranker, whichever model explains them. "
        "The rows without a number of runs are floors."
    )
    if any(line.deviations for line in lines):
        caption += f" {_SPREAD}"
    if set(metrics) & set(comparison.unlike):
        caption += " The runs' recommendations were scored on different users, so they do not compare."
    header = ["run", "sees", "runs", *metrics]
    return ResultsTable(header, _by_sees(lines, cells), 2, caption, "recommendations", _legend(lines) * bool(rivals))


def _legend(lines: Sequence[SystemScores]) -> str:
    among = ", among the rows that see no more than it does" if any(map(_seen, lines)) else ""
    return f"Arrows point to the better side. The best is in bold and the second underlined{among}."


def _differences(comparison: Comparison) -> ResultsTable:
    lines = [line for line in comparison.lines if line.differences]
    metrics = [name for name in comparison.metrics if any(name in line.differences for line in lines)]

    def figure(line: SystemScores, name: str) -> Cell:
        if (gap := line.differences.get(name)) is None:
            return NO_VALUE
        value, low, high = (format_value(name, each, signed=True) for each in (gap.value, gap.low, gap.high))
        return Score(f"{value} ({low}, {high}) p={gap.p:.3f}")

    return ResultsTable(
        ["run", "sees", *metrics],
        _by_sees(lines, lambda line: [line.name, sees_label(line.sees), *(figure(line, name) for name in metrics)]),
        2,
        f"Each row minus {comparison.against}, with the 95% interval and two-sided p-value of a paired bootstrap "
        f"({RESAMPLES:,} resamples of the rows; protocol {comparison.result['protocol']}). It covers the choice of "
        "rows and not of seeds, and is not corrected for the number of comparisons.",
        "differences",
    )


def _breakdown(comparison: Comparison, column: str) -> ResultsTable:
    lines = comparison.breakdowns[column]
    metrics = [name for name in comparison.metrics if any(name in line.means for line in lines)]
    bands = [list(band) for _, band in itertools.groupby(lines, lambda line: line.band)]

    def cells(line: SystemScores, band: Sequence[SystemScores]) -> list[Cell]:
        figures = _figures(line, metrics, WORDS, band, comparison.unlike)
        return [line.name, sees_label(line.sees), line.band, f"{line.rows:,}", *figures]

    groups = [[cells(line, band) for line in band] for band in bands]
    caption = (
        f"By the number of training reviews of a row's {BREAKDOWNS[column]}; protocol {comparison.result['protocol']}."
    )
    header = ["run", "sees", column, "rows", *metrics]
    return ResultsTable(header, groups, 3, caption, column.replace("_", "-"), _legend(lines))


def _beside_published(comparison: Comparison, publication: Publication, number: int) -> ResultsTable:
    metrics, data_set = publication.metrics.split(), DATA_SETS[publication.data_set]
    source = f"measured here, protocol {comparison.result['protocol']}"
    ours: list[list[Cell]] = [
        [line.name, sees_label(line.sees), source, *_figures(line, metrics)]
        for line in comparison.lines
        if not line.is_floor
    ]
    theirs = [[name, sees, publication.source, *figures.split()] for name, sees, figures in publication.systems]
    caption = f"Ours beside figures published on {data_set}. They compare only if these runs' data is that set."
    caption = f"{caption} {publication.caveat}".strip()
    return ResultsTable(["run", "sees", "source", *metrics], [ours, theirs], 3, caption, f"published-{number}")


def _by_sees(lines: Sequence[SystemScores], cells: Callable[[SystemScores], list[Cell]]) -> list[list[list[Cell]]]:
    return [list(map(cells, group)) for _, group in itertools.groupby(lines, lambda line: (line.is_floor, line.sees))]


def _usual_vocabulary(comparison: Comparison) -> str:
    """The one that most models' `text_ppl` is over; in a tie, that of the unigram floor."""
    counts = collections.Counter(line.vocabulary for line in comparison.lines if not line.is_floor)
    return max(counts, key=lambda vocabulary: (counts[vocabulary], vocabulary == WORDS))


def _figures(
    line: SystemScores,
    metrics: Sequence[str],
    vocabulary: str = WORDS,
    rivals: Sequence[SystemScores] = (),
    unranked: Sequence[str] = (),
) -> list[Cell]:
    def compares(each: SystemScores, name: str) -> bool:
        return name in each.means and (name != "text_ppl" or each.vocabulary == vocabulary)

    def figure(name: str) -> Cell:
        if name not in line.means:
            return NO_VALUE
        ranked = compares(line, name) and name not in unranked
        others = [each.means[name] for each in rivals if compares(each, name) and _seen(each) <= _seen(line)]
        p = line.differences[name].p if name in line.differences else 1
        return Score(
            format_value(name, line.means[name]),
            format_value(name, line.deviations.get(name)),
            footnote="" if compares(line, name) else "†",
            place=_place(name, line.means[name], others) if ranked else None,
            stars="*" * sum(p < level for level in _LEVELS),
        )

    return list(map(figure, metrics))


def _seen(line: SystemScores) -> set[str]:
    return set(line.sees) - set(UNKNOWN)


def _place(name: str, value: float, values: Sequence[float]) -> int | None:
    """Figures that are printed alike share a place, so a tie for first leaves no second. If all tie, none wins."""
    order = sorted((float(format_value(name, each)) for each in values), reverse=better_side(name) == "higher")
    if len(set(order)) < 2 or not arrow(name):
        return None
    return {0: 1, 1: 2}.get(order.index(float(format_value(name, value))))


def trials_table(
    trials: Sequence[tuple[str, Mapping[str, str], Mapping[str, Any] | None]], metric: str
) -> ResultsTable:
    """Each of `trials`, best first, is a run's name, the searched values, and scores.json or None if it diverged."""
    metrics, (_, keys, best) = list(dict.fromkeys([metric, *_BESIDE])), trials[0]
    assert best is not None

    def figures(result: Mapping[str, Any] | None) -> list[str]:
        if result is None:
            return ["diverged", *[NO_VALUE] * (len(metrics) - 1)]
        return [format_value(name, result["scores"].get(name), extra_digits=1) or NO_VALUE for name in metrics]

    rows = [[run, *values.values(), *figures(result)] for run, values, result in trials]
    caption = f"Trials on {best['rows']:,} validation rows, best {metric} first; protocol {best['protocol']}."
    return ResultsTable(["run", *keys, *metrics], [rows], 1 + len(keys), caption, "trials")
