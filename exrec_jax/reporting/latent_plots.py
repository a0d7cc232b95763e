"""The CVAE paper's Figs. 5 and 6, with a column for each run."""

import io
from collections.abc import Mapping

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from exrec_jax.evaluation.latents import LatentSpace
from exrec_jax.text.words import printable

_STYLE = {"font.size": 9, "text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
_BLUE = "#1f5fbf"


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100)
    return file.getvalue()


def draw_condition_signal(spaces: Mapping[str, LatentSpace]) -> bytes:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(2.9 * len(spaces) + 0.4, 6.4), layout="constrained")
        grid = figure.subplots(3, len(spaces), squeeze=False, sharey="row", height_ratios=(2, 1, 1))
        for (name, space), (circle, angles, pairs) in zip(spaces.items(), grid.T, strict=True):
            circle.hexbin(*space.circle.T, gridsize=22, extent=(-1.1, 1.1, -1.1, 1.1), cmap="Blues", mincnt=1, vmin=0)
            circle.set(title=f"{printable(name)}\nuniformity {space.uniformity:.2f}", xticks=(-1, 0, 1))
            circle.set(xlabel="first principal component", yticks=(-1, 0, 1))
            angles.hist(np.arctan2(*space.circle.T[::-1]), bins=36, range=(-np.pi, np.pi), density=True, color=_BLUE)
            angles.axhline(1 / (2 * np.pi), color="black", linewidth=0.8, linestyle="--")
            angles.set(xlabel="angle (dashed: uniform)")
            pairs.hist(space.distances, bins=50, range=(0, 2), color=_BLUE)
            pairs.set(title=f"alignment {space.alignment:.2f}", xlabel="distance to the recognition state")
        for axes, label in zip(grid[:, 0], ("second principal component", "density", "rows"), strict=True):
            axes.set_ylabel(label)
        return _png(figure)


def draw_mutual_information(spaces: Mapping[str, LatentSpace]) -> bytes:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(2.7 * len(spaces) + 1, 2.9), layout="constrained")
        row = figure.subplots(1, len(spaces), squeeze=False)[0]
        for (name, space), axes in zip(spaces.items(), row, strict=True):
            image = axes.imshow(space.dependence, cmap="Blues", vmin=0, vmax=1)
            labels = [f"z{number + 1}" for number in range(len(space.dependence))]
            axes.set_xticks(range(len(labels)), labels)
            axes.set_yticks(range(len(labels)), labels)
            axes.set_title(printable(name))
            for (y, x), value in np.ndenumerate(space.dependence):
                axes.text(x, y, f"{value:.2f}", ha="center", va="center", color="white" if value > 0.6 else "black")
        figure.colorbar(image, ax=row, label="normalised mutual information", shrink=0.9)
        return _png(figure)
