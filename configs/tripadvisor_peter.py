"""PETER on TripAdvisor at its authors' settings. For PETER+, add --set model.keywords=feature."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "model": {"name": "peter"},
        "data": {"path": "data/tripadvisor"},
        "train": {"plateau_factor": 0.25, "plateau_limit": 5, "dtype": "auto"},
    }
