"""One HTML page about runs, which needs no other file and no network: scores, training curves and explanations."""

import base64
import collections
import contextlib
import importlib.resources
import io
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import matplotlib
from etils import epath
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from exrec_jax import __version__
from exrec_jax.evaluation.metrics.registry import FLOORS, METRICS
from exrec_jax.reporting.comparison import compare_systems
from exrec_jax.reporting.systems import System, comparable_sets
from exrec_jax.reporting.tables import arrow, lay_out
from exrec_jax.text.words import printable

# Keyed by term, then by split and stage; each curve maps a step to a value.
Curves = dict[str, dict[tuple[str, str], dict[float, float]]]
_COLOURS = {"train": "#8a94a3", "validation": "#1f5fbf"}
_NOT_TERMS = ("step", "stage", "epoch", "split")
# The log has one name for two different sums of the terms.
_LOSSES = {"validation": "validation loss", "train": "training loss"}
_LAST = ("gradient_norm", "learning_rate", "examples_per_second")
_TERM_MEANINGS = {
    "validation loss": "The sum of terms that picks the weights",
    "training loss": "The sum of terms that is minimised",
    "text": "Cross-entropy per token",
    "inference_text": "The text loss as generation meets it",
    "rating": "Mean squared error",
    "context": "Cross-entropy of the words, in any order",
    "kl": "KL divergence of the posterior from the prior",
    "fdis": "The disentangling term, FDis",
}


def render_page(systems: Sequence[System]) -> str:
    """Runs that could not share a column get a table each, since the rest of the page is of use either way."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    template = importlib.resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        version=__version__,
        title=", ".join(system.name for system in systems),
        tables=list(map(_tables, comparable_sets(systems))),
        unavailable=_unavailable(systems),
        arrow=arrow,
        meanings={name: metric.meaning for name, metric in METRICS.items()},
        floors={floor.title: floor.meaning for floor in FLOORS.values()},
        terms=_TERM_MEANINGS,
        systems=list(map(_describe, systems)),
        splits=_side_by_side(systems),
    )


def _tables(systems: Sequence[System]) -> dict[str, Any]:
    """The table of recommendations always shows all its metrics, so only that of explanations has a longer form."""
    main, full = (
        {table.key: table for table in lay_out(compare_systems(systems, metrics=metrics))} for metrics in ([], ["all"])
    )
    return {"main": main.get("results"), "all": full.get("results"), "recommendations": full.get("recommendations")}


def _unavailable(systems: Sequence[System]) -> list[str]:
    """Gives each cure once, and names the systems that need it unless all do."""
    metrics: dict[str, dict[str, None]] = collections.defaultdict(dict)
    names: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for system in systems:
        for evaluation in system.evaluations:
            for metric, cure in evaluation.result["unavailable"].items():
                metrics[cure][metric] = names[cure][system.name] = None
    return [
        ", ".join(metrics[cure]) + f" (for {'; '.join(names[cure])})" * (len(names[cure]) < len(systems)) + f": {cure}."
        for cure in metrics
    ]


def _describe(system: System) -> dict[str, Any]:
    runs = [(read_curves(each.run), each.result["settings"].get("best_step")) for each in system.evaluations]
    first = system.evaluations[0]
    return {
        "name": system.name,
        "runs": len(system.evaluations),
        "curves": {term: base64.b64encode(svg).decode() for term, svg in draw_curves(runs).items()},
        "kept": [f"{step:,}" for _, step in runs if step],
        "config": json.dumps(first.config, indent=2, ensure_ascii=False),
        "settings": json.dumps(first.result["settings"], indent=2, ensure_ascii=False),
    }


def _side_by_side(systems: Sequence[System]) -> list[dict[str, Any]]:
    """Joins the runs that answered the same rows. At first the page shows one run of each system."""
    splits: dict[tuple[Any, ...], dict[System, list[dict[str, Any]]]] = collections.defaultdict(dict)
    for system in systems:
        for evaluation in system.evaluations:
            if rows := evaluation.predictions():
                questions = tuple((row["user"], row["item"], row["reference"], row["rating"]) for row in rows)
                runs = splits[questions].setdefault(system, [])
                name = system.name if len(system.evaluations) == 1 else evaluation.name
                runs.append({"name": name, "shown": not runs, "answers": list(map(_answer, rows))})
    return [{"rows": rows, "runs": [run for runs in of.values() for run in runs]} for rows, of in splits.items()]


def _answer(row: Mapping[str, Any]) -> list[Any]:
    """A list in the order that the page's script unpacks; without keys, a large test split takes half the room."""
    predicted = row.get("predicted_rating")
    flags = [label for key, label in (("quote", "quote"), ("cold_start", "cold start")) if row.get(key)]
    if not row["explanation"].strip():
        flags.append(f"declined: {row['declined']}" if row.get("declined") else "declined")
    if row.get("entailed") == 0:
        flags.append("not entailed")
    text = row.get("display") or row["explanation"]
    return [text, None if predicted is None else round(predicted, 2), row.get("evidence") or [], flags]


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
