"""NRT on TripAdvisor at its authors' settings."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "model": {"name": "nrt"},
        "data": {"path": "data/tripadvisor"},
        "train": {
            "optimizer": "adamw",
            "learning_rate": 0.0001,
            "plateau_factor": 1.0,
            "plateau_limit": 5,
            "clip_norm": None,
        },
    }
