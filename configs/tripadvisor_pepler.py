"""PEPLER on TripAdvisor at its authors' settings. For PEPLER-MF, add --set model.rating=mf."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "model": {"name": "pepler"},
        "data": {"path": "data/tripadvisor", "max_tokens": 20},
        "train": {
            "optimizer": "adamw",
            "learning_rate": 0.001,
            "plateau_factor": 1.0,
            "plateau_limit": 5,
            "clip_norm": None,
            "dtype": "auto",
        },
    }
