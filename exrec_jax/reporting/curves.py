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

from exrec_jax.text.words import printable

# Keyed by term, then by split and stage; each curve maps a step to a value.
Curves = dict[str, dict[tuple[str, str], dict[float, float]]]
_COLOURS = {"train": "#8a94a3", "validation": "#1f5fbf"}
_NOT_TERMS = ("step", "stage", "epoch", "split")
# The log has one name for two different sums of the terms.
_LOSSES = {"validation": "validation loss", "train": "training loss"}
_LAST = ("gradient_norm", "learning_rate", "examples_per_second")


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
                    name = _LOSSES[row["split"]] if term == "loss" else term
                    curves[name][row["split"], stage][offset + row["step"]] = value
        end = offset + max(row["step"] for row in rows)
    return curves


def draw_curves(runs: Sequence[tuple[Curves, int | None]]) -> dict[str, bytes]:
    """Returns a panel for each term, with the lines of all `runs`. Each run comes with the step that it kept."""
    terms = dict.fromkeys(term for curves, _ in runs for term in curves)
    first = [term for term in (*_LOSSES.values(), "text", "inference_text", "rating") if term in terms]
    order = first + sorted((term for term in terms if term not in first), key=lambda term: term in _LAST)
    with matplotlib.rc_context({"font.size": 9, "svg.hashsalt": "exrec", "svg.fonttype": "none"}):
        return {printable(term): _panel(term, runs) for term in order}


def _panel(term: str, runs: Sequence[tuple[Curves, int | None]]) -> bytes:
    figure = Figure(figsize=(3.2, 1.9))
    axes = figure.add_axes((0.17, 0.21, 0.78, 0.71), xlabel="step")
    axes.spines[["top", "right"]].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    for curves, kept in runs:
        for (split, _), points in curves.get(term, {}).items():
            marker = "." if split == "validation" or len(points) == 1 else ""
            steps, values = zip(*sorted(points.items()), strict=True)
            axes.plot(steps, values, color=_COLOURS[split], linewidth=1, marker=marker)
        if kept:
            axes.axvline(kept, color="#b4530a", linewidth=1, linestyle="--", gid=f"kept-step-{kept}")
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()
