"""A comparison laid out as tables of plain text, ready for Markdown, LaTeX or HTML."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Sequence

from exrec_jax.evaluation.results import WORDS
from exrec_jax.metrics.bootstrap import RESAMPLES
from exrec_jax.metrics.names import LOWER_IS_BETTER, format_value
from exrec_jax.reporting.comparison import Comparison, SystemScores
from exrec_jax.reporting.published import DATA_SETS, Publication

NO_VALUE = "-"


@dataclasses.dataclass(frozen=True)
class ResultsTable:
    """Each of `groups` is rows that belong together. The first `labels` columns are words and the rest figures."""

    header: list[str]
    groups: list[list[list[str]]]
    labels: int
    caption: str


def lay_out(comparison: Comparison, publications: Sequence[Publication] = ()) -> list[ResultsTable]:
    tables = [_results(comparison)]
    if comparison.against is not None:
        tables.append(_differences(comparison))
    if comparison.breakdown:
        tables.append(_breakdown(comparison))
    return tables + [_beside_published(comparison, publication) for publication in publications]


def sees_label(sees: Sequence[str]) -> str:
    return ", ".join(sees) or "nothing"


def _results(comparison: Comparison) -> ResultsTable:
    metrics, result = comparison.metrics, comparison.result
    lines = [line for line in comparison.lines if not line.is_floor or line.means.keys() & set(metrics)]
    rows = f"{lines[0].rows:,} {result['split']} rows"
    sentences = [
        f"Protocol {result['protocol']}, references cut to {result['max_words']} words, "
        + (f"{comparison.splits} splits of about {rows}." if comparison.splits > 1 else f"{rows}."),
        '"sees" is what a model was given of the row that it explains, besides the user and the item.',
        "The rows without a number of runs are floors, which need no training.",
    ]
    if any(line.deviations for line in lines):
        sentences.append("Mean ± standard deviation over seeds and splits.")
    if lower := [name for name in metrics if name in LOWER_IS_BETTER]:
        sentences.append(f"Lower is better for {', '.join(lower)}.")
    usual = _usual_vocabulary(comparison)
    if "text_ppl" in metrics and (others := sorted({line.vocabulary for line in lines} - {usual})):
        sentences.append(f"† Over another vocabulary ({'; '.join(others)}), so not comparable with the unmarked.")

    def cells(line: SystemScores) -> list[str]:
        return [
            line.name,
            sees_label(line.sees),
            "" if line.is_floor else str(line.runs),
            *_figures(line, metrics, usual),
        ]

    return ResultsTable(
        ["run", "sees", "runs", *metrics], _by_sees(lines, cells), 2, " ".join(sentences + comparison.notes)
    )


def _differences(comparison: Comparison) -> ResultsTable:
    lines = [line for line in comparison.lines if line.differences]
    metrics = [name for name in comparison.metrics if any(name in line.differences for line in lines)]

    def figure(line: SystemScores, name: str) -> str:
        if (gap := line.differences.get(name)) is None:
            return NO_VALUE
        value, low, high = (format_value(name, each, signed=True) for each in (gap.value, gap.low, gap.high))
        return f"{value} ({low}, {high}) p={gap.p:.3f}"

    return ResultsTable(
        ["run", "sees", *metrics],
        _by_sees(lines, lambda line: [line.name, sees_label(line.sees), *(figure(line, name) for name in metrics)]),
        2,
        f"Each row minus {comparison.against}, with the 95% interval and two-sided p-value of a paired bootstrap "
        f"({RESAMPLES:,} resamples of the rows; protocol {comparison.result['protocol']}). It covers the choice of "
        "rows and not of seeds, and is not corrected for the number of comparisons.",
    )


def _breakdown(comparison: Comparison) -> ResultsTable:
    lines = comparison.breakdown
    metrics = [name for name in comparison.metrics if any(name in line.means for line in lines)]
    groups = [
        [[line.name, sees_label(line.sees), history, f"{line.rows:,}", *_figures(line, metrics)] for line in group]
        for history, group in itertools.groupby(lines, lambda line: line.history)
    ]
    caption = f"By the number of training reviews that a row's user wrote; protocol {comparison.result['protocol']}."
    return ResultsTable(["run", "sees", "history", "rows", *metrics], groups, 3, caption)


def _beside_published(comparison: Comparison, publication: Publication) -> ResultsTable:
    metrics, data_set = publication.metrics.split(), DATA_SETS[publication.data_set]
    source = f"measured here, protocol {comparison.result['protocol']}"
    ours = [
        [line.name, sees_label(line.sees), source, *_figures(line, metrics)]
        for line in comparison.lines
        if not line.is_floor
    ]
    theirs = [[name, sees, publication.source, *figures.split()] for name, sees, figures in publication.systems]
    caption = f"Ours beside figures published on {data_set}. They compare only if these runs' data is that set."
    return ResultsTable(
        ["run", "sees", "source", *metrics], [ours, theirs], 3, f"{caption} {publication.caveat}".strip()
    )


def _by_sees(lines: Sequence[SystemScores], cells: Callable[[SystemScores], list[str]]) -> list[list[list[str]]]:
    return [list(map(cells, group)) for _, group in itertools.groupby(lines, lambda line: (line.is_floor, line.sees))]


def _usual_vocabulary(comparison: Comparison) -> str:
    """The one that most models' `text_ppl` is over; in a tie, that of the unigram floor."""
    counts = collections.Counter(line.vocabulary for line in comparison.lines if not line.is_floor)
    return max(counts, key=lambda vocabulary: (counts[vocabulary], vocabulary == WORDS))


def _figures(line: SystemScores, metrics: Sequence[str], vocabulary: str = WORDS) -> list[str]:
    def figure(name: str) -> str:
        if name not in line.means:
            return NO_VALUE
        spread = f" ± {format_value(name, line.deviations[name])}" if name in line.deviations else ""
        mark = "†" if name == "text_ppl" and line.vocabulary != vocabulary else ""
        return format_value(name, line.means[name]) + spread + mark

    return list(map(figure, metrics))
