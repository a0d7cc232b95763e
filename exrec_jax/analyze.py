"""Plots a CVAE's condition signal and the mutual information of its latent groups, for runs side by side."""

import argparse
import json
import logging
import sys
from collections.abc import Sequence

from exrec_jax.system import cli

_NUMBERS = "analysis.json"
_PLOTS = ("condition_signal.png", "mutual_information.png")


def _is_analysis(data: bytes) -> bool:
    return all(f'"{key}":'.encode() in data for key in ("uniformity", "alignment", "mean_mutual_information"))


def _analyze(arguments: argparse.Namespace) -> None:
    from exrec_jax.evaluation.latents import measure_latents
    from exrec_jax.reporting.latent_plots import draw_condition_signal, draw_mutual_information
    from exrec_jax.runs.folder import RunFolder
    from exrec_jax.system import storage

    runs = {given: RunFolder(given) for given in arguments.runs}
    if len({run.path.name for run in runs.values()}) == len(runs):
        runs = {run.path.name: run for run in runs.values()}
    out = storage.as_path(arguments.out or next(iter(runs.values())).path / "analysis")
    storage.check_replaceable(out / _NUMBERS, "an earlier analysis", _is_analysis)
    for name in _PLOTS:
        storage.check_replaceable(
            out / name, "an earlier analysis's plot", lambda png: b"Matplotlib" in png and (out / _NUMBERS).exists()
        )
    spaces = {name: measure_latents(run) for name, run in runs.items()}
    numbers = json.dumps({name: space.numbers() for name, space in spaces.items()}, indent=2)
    plots = dict(zip(_PLOTS, (draw_condition_signal(spaces), draw_mutual_information(spaces)), strict=True))
    storage.write_files(out, {**plots, _NUMBERS: numbers.encode() + b"\n"})
    print(numbers)
    logging.getLogger("exrec_jax").info("The plots and these numbers are in %s", out)


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("analyze", __doc__, "exrec analyze runs/cvae runs/cvae-without-css --out plots")
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a CVAE's run")
    parser.add_argument("--out", metavar="FOLDER", help="where the files go (default: analysis/ in the first run)")
    return cli.run(parser, _analyze, argv)


if __name__ == "__main__":
    sys.exit(main())
