"""The trials of a search as a table."""

from collections.abc import Mapping, Sequence
from typing import Any

from exrec_jax.evaluation.metrics.names import format_value
from exrec_jax.reporting.tables import NO_VALUE, ResultsTable

# These show a winner that says one thing to everyone, or nothing.
_BESIDE = ("rouge1_f", "lift", "usr")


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
