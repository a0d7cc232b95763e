"""PEPLER on distilgpt2, sized and tuned for two CPU cores: an epoch for the prompts, and one with the upper layers."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "model": {
            "name": "pepler",
            "pretrained": "distilgpt2",
            "frozen_layers": 2,
            "rating": "mlp",
            "validation_rating_weight": 0.0,
        },
        "data": {"max_tokens": 20},
        "train": {
            "batch_size": 32,
            "optimizer": "adamw",
            "learning_rate": 0.0003,
            "weight_decay": 0.01,
            "warmup_steps": 10,
            "decay": "linear",
            "plateau_factor": 1.0,
            "table_learning_rate": 0.06,  # An item is met about six times in an epoch.
            "condition_dropout": 0.1,
            "max_epochs": 1,
        },
        "eval": {"batch_size": 64},
        "decode": {"block_repeats": True, "guidance": 1.5},
    }
