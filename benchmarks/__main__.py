"""Runs one benchmark, and prints its flags, the hardware and its figures as JSON.

A benchmark is a module here with a docstring, `add_arguments(parser)` and `measure(arguments)`, which returns its
figures. The status is 1 if they list any `failures`.
"""

import argparse
import ast
import contextlib
import importlib
import json
import pathlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from exrec_jax.jobs.benchmark.hardware import describe_host


def docstrings() -> dict[str, str]:
    """Returns each benchmark's docstring by its name. It imports none, since each has dependencies of its own."""
    modules = {path.stem: ast.parse(path.read_bytes()) for path in sorted(pathlib.Path(__file__).parent.glob("*.py"))}
    return {
        name: ast.get_docstring(module) or ""
        for name, module in modules.items()
        if any(isinstance(node, ast.FunctionDef) and node.name == "add_arguments" for node in module.body)
    }


def as_json(report: dict[str, Any]) -> str:
    """Rounds to four significant digits."""
    text = json.dumps(report, default=lambda x: x.tolist() if isinstance(x, np.generic | np.ndarray) else str(x))
    return json.dumps(json.loads(text, parse_float=lambda number: float(f"{float(number):.4g}")), indent=2)


def main(flags: Sequence[str]) -> int:
    plain = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, formatter_class=plain)
    choices = parser.add_subparsers(dest="benchmark", required=True, metavar="NAME")
    for name, text in docstrings().items():
        summary = text.partition("\n")[0].replace("%", "%%")
        own = choices.add_parser(name, help=summary, description=text, formatter_class=plain)
        if name in flags[:1]:
            benchmark = importlib.import_module(f"benchmarks.{name}")
            benchmark.add_arguments(own)
    arguments = parser.parse_args(flags or ["--help"])
    with contextlib.redirect_stdout(sys.stderr):
        figures = benchmark.measure(arguments)
    print(as_json({"arguments": vars(arguments), "hardware": describe_host(), **figures}))
    return int(bool(figures.get("failures")))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
