"""A comparison as one CSV table, with one number in each cell."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from exrec_jax.reporting.comparison import Comparison, SystemScores
from exrec_jax.reporting.published import DATA_SETS, Publication
from exrec_jax.reporting.tables import NO_VALUE, sees_label
from exrec_jax.text.words import printable

_LABELS = ("run", "sees", "source", "protocol", "history", "runs", "rows")
_PARTS = ("", "_std", "_diff", "_low", "_high", "_p")


def to_csv(comparison: Comparison, publications: Sequence[Publication] = ()) -> str:
    metrics = list(dict.fromkeys(comparison.metrics + [name for each in publications for name in each.metrics.split()]))
    rows = [_row(line, metrics, comparison.result["protocol"]) for line in comparison.lines + comparison.breakdown]
    for publication in publications:
        for name, sees, figures in publication.systems:
            pairs = zip(publication.metrics.split(), figures.split(), strict=True)
            source = f"{publication.source}, on {DATA_SETS[publication.data_set]}"
            row = {"run": name, "sees": sees, "source": source, "protocol": "as published", "history": "all"}
            rows.append(row | {metric: float(figure) for metric, figure in pairs if figure != NO_VALUE})
    used = {key for row in rows for key in row} | set(metrics)
    columns = [*_LABELS, *(name + part for name in metrics for part in _PARTS), "text_ppl_vocabulary"]
    text = io.StringIO()
    writer = csv.DictWriter(text, [column for column in columns if column in used], lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: safe_cell(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _row(line: SystemScores, metrics: Sequence[str], protocol: str) -> dict[str, Any]:
    source = "floor" if line.is_floor else "measured"
    labels = (line.name, sees_label(line.sees), source, protocol, line.history, line.runs, line.rows)
    row: dict[str, Any] = dict(zip(_LABELS, labels, strict=True))
    for name in metrics:
        values = [line.means.get(name), line.deviations.get(name)]
        if gap := line.differences.get(name):
            values += [gap.value, gap.low, gap.high, gap.p]
        row |= {name + part: value for part, value in zip(_PARTS, values, strict=False) if value is not None}
    if "text_ppl" in row:
        row["text_ppl_vocabulary"] = line.vocabulary
    return row


def safe_cell(value: Any) -> Any:
    if not isinstance(value, str):
        return round(value, 6)
    text = printable(value)
    # A spreadsheet would run such a cell as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
