"""The disentangled CVAE on TripAdvisor at the paper's settings.

It explains its own predicted rating. For the protocol of the paper's tables, add --set eval.rating=given.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "model": {"name": "cvae"},
        "data": {"path": "data/tripadvisor"},
        "train": {
            "batch_size": 512,
            "optimizer": "adamw",
            "learning_rate": 2e-05,
            "weight_decay": 0.01,
            "plateau_reference": "previous",
            "plateau_threshold": 0.02,
            "plateau_limit": 20,
            "dtype": "auto",
        },
    }
