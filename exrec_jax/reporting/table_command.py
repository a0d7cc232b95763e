"""The flags that `compare` and `reproduce` share, and the table that they ask for."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from exrec_jax.reporting.published import Publication
    from exrec_jax.reporting.systems import System


def add_table_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=("markdown", "latex", "csv"), default="markdown", help="default: markdown")
    parser.add_argument("--metrics", nargs="+", default=[], metavar="NAME", help="the columns to show, or all")
    parser.add_argument("--against", metavar="ROW", help="add a paired bootstrap of every row against this one")
    parser.add_argument("--by-history", action="store_true", help="add a breakdown by how many reviews the user wrote")
    parser.add_argument("--by-item-history", action="store_true", help="add one by how many reviews the item has")


def render_table(
    systems: Sequence[System],
    arguments: argparse.Namespace,
    publications: Sequence[Publication] = (),
    corpus: str | None = None,
) -> str:
    from exrec_jax.reporting.comparison import BREAKDOWNS, compare_systems
    from exrec_jax.reporting.formats import to_csv, to_latex, to_markdown
    from exrec_jax.reporting.tables import lay_out

    by = [column for column in BREAKDOWNS if getattr(arguments, f"by_{column}")]
    comparison = compare_systems(systems, metrics=arguments.metrics, against=arguments.against, by=by, corpus=corpus)
    if arguments.format == "csv":
        return to_csv(comparison, publications)
    return (to_latex if arguments.format == "latex" else to_markdown)(lay_out(comparison, publications))
