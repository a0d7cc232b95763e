"""Att2Seq, sized and tuned for two CPU cores."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "model": {"name": "att2seq", "width": 192, "layers": 1, "dropout": 0.3, "tie_embeddings": True},
        "train": {
            "batch_size": 64,
            "max_epochs": 12,
            "optimizer": "adamw",
            "learning_rate": 0.005,
            "weight_decay": 0.1,
            "warmup_steps": 100,
            "decay": "linear",
            "plateau_factor": 1.0,
            "plateau_limit": 3,
            "table_learning_rate": 0.004,
        },
        "decode": {"block_repeats": True, "guidance": 0.5},
    }
