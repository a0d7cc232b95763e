"""Training curves from metrics.jsonl, drawn as SVG."""

import collections
import contextlib
import io
import json
import math
from collections.abc import Sequence

import matplotlib
from etils import epath
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from exrec_jax.text import printable

# Keyed by term, then by split and stage; each curve maps a step to a value.
Curves = dict[str, dict[tuple[str, str], dict[float, float]]]
_COLOURS = {"train": "#8a94a3", "validation": "#1f5fbf"}
_NOT_TERMS = ("step", "stage", "epoch", "split")
_COLUMNS = 4


def read_curves(run: epath.Path) -> Curves:
    """Lays stages end to end. A step that was repeated after a resume keeps its last value."""
    path = run / "metrics.jsonl"
    stages = collections.defaultdict(list)
    for line in path.read_bytes().splitlines() if path.exists() else ():
        # A run that was killed can leave half a line.
        with contextlib.suppress(ValueError):
            row = json.loads(line)
            if isinstance(row, dict) and isinstance(row.get("step"), int) and row.get("split") in _COLOURS:
                stages[str(row.get("stage"))].append(row)
    curves: Curves = collections.defaultdict(lambda: collections.defaultdict(dict))
    end = 0
    for stage, rows in stages.items():
        offset = end if rows[0]["step"] <= end else 0
        for row in rows:
            for term, value in row.items():
                if term not in _NOT_TERMS and type(value) in (int, float) and math.isfinite(value):
                    curves[term][row["split"], stage][offset + row["step"]] = value
        end = offset + max(row["step"] for row in rows)
    return curves


def draw_curves(runs: Sequence[Curves]) -> bytes | None:
    """Returns a panel for each term, with the lines of all `runs`; None where nothing was logged."""
    terms = sorted(
        dict.fromkeys(term for curves in runs for term in curves),
        key=lambda term: (term != "loss", term == "learning_rate"),
    )
    if not terms:
        return None
    rows = math.ceil(len(terms) / _COLUMNS)
    with matplotlib.rc_context({"font.size": 8, "text.parse_math": False, "svg.hashsalt": "exrec"}):
        figure = Figure(figsize=(11, 2.2 * rows + 0.2), layout="constrained")
        handles = {}
        for place, term in enumerate(terms, 1):
            axes = figure.add_subplot(rows, _COLUMNS, place, title=printable(term), xlabel="step")
            axes.spines[["top", "right"]].set_visible(False)
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
            for curves in runs:
                for (split, _), points in curves.get(term, {}).items():
                    marker = "." if split == "validation" or len(points) == 1 else ""
                    steps, values = zip(*sorted(points.items()), strict=True)
                    (handles[split],) = axes.plot(steps, values, color=_COLOURS[split], linewidth=1, marker=marker)
        figure.legend(handles.values(), handles.keys(), loc="outside upper left", ncols=2, frameon=False)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()
