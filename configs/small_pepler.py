"""PEPLER on distilgpt2, sized for two CPU cores: one epoch for the prompts, and one for the upper layers too."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "model": {
            "name": "pepler",
            "pretrained": "distilgpt2",
            "frozen_layers": 2,
            "rating": "mlp",
            "rating_weight": 1.0,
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
            "table_learning_rate": 0.005,
            "max_epochs": 1,
        },
        "eval": {"batch_size": 64},
        "decode": {"block_repeats": True, "guidance": 0.5},
    }
