"""Diffusion-EXR on TripAdvisor at the paper's settings, which are the defaults.

It sees nothing of the test rows. For the protocol of the paper's tables, add --set persona.query=oracle.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "model": {"name": "diffusion"},
        "data": {"path": "data/tripadvisor"},
        "train": {"dtype": "auto"},
    }
