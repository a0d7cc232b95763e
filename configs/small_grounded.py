"""The grounded model, sized and tuned for two CPU cores: the one to show to customers. docs/grounded.md explains it."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "extends": "small_peter",
        "model": {"keywords": "feature", "keyword_dropout": 0.3, "rating_token": True},
        "train": {"max_epochs": 6, "weight_decay": 0.1},
        "decode": {"sampler": "beam", "guidance": 0.0},
        "grounding": {"quote": True},
    }
