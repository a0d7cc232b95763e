"""One HTML page about runs, which needs no other file and no network."""

import base64
import importlib.resources
import json
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from exrec_jax import __version__
from exrec_jax.evaluation.metrics.floors import FLOORS
from exrec_jax.reporting.comparison import compare_systems
from exrec_jax.reporting.curves import draw_curves, read_curves
from exrec_jax.reporting.glossary import FLOOR_MEANINGS, METRIC_MEANINGS, TERM_MEANINGS
from exrec_jax.reporting.systems import System, comparable_sets
from exrec_jax.reporting.tables import arrow, lay_out


def render_page(systems: Sequence[System]) -> str:
    """Runs that could not share a column get a table each, since the rest of the page is of use either way."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    template = importlib.resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    evaluations = [evaluation for system in systems for evaluation in system.evaluations]
    tables = [
        {"main": lay_out(compare_systems(group))[0], "all": lay_out(compare_systems(group, metrics=["all"]))[0]}
        for group in comparable_sets(systems)
    ]
    return environment.from_string(template).render(
        version=__version__,
        title=", ".join(system.name for system in systems),
        tables=tables,
        arrow=arrow,
        meanings=METRIC_MEANINGS,
        floors={name: FLOOR_MEANINGS[floor] for floor, name in FLOORS.items()},
        terms=TERM_MEANINGS,
        systems=list(map(_describe, systems)),
        names=[
            system.name if len(system.evaluations) == 1 else each.name
            for system in systems
            for each in system.evaluations
        ],
        explanations=[list(map(_entry, evaluation.predictions())) for evaluation in evaluations],
    )


def _describe(system: System) -> dict[str, Any]:
    runs = [(read_curves(each.run), each.result.get("settings", {}).get("best_step")) for each in system.evaluations]
    first = system.evaluations[0]
    return {
        "name": system.name,
        "runs": len(system.evaluations),
        "curves": {term: base64.b64encode(svg).decode() for term, svg in draw_curves(runs).items()},
        "kept": [f"{step:,}" for _, step in runs if step],
        "unavailable": first.result.get("unavailable", {}),
        "config": json.dumps(first.config, indent=2, ensure_ascii=False),
        "settings": json.dumps(first.result.get("settings", {}), indent=2, ensure_ascii=False),
    }


def _entry(row: Mapping[str, Any]) -> list[Any]:
    """A list in the order that the page's script unpacks; without keys, a large test split takes half the room."""
    predicted = row.get("predicted_rating")
    flags = [label for key, label in (("quote", "quote"), ("cold_start", "cold start")) if row.get(key)]
    if not row["explanation"].strip():
        flags.append(f"declined: {row['declined']}" if row.get("declined") else "declined")
    if row.get("entailed") == 0:
        flags.append("not entailed")
    texts = [row["user"], row["item"], row.get("display") or row["explanation"], row["reference"]]
    return [*texts, None if predicted is None else round(predicted, 2), row["rating"], row.get("evidence") or [], flags]
