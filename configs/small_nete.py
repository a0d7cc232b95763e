"""NETE, sized and tuned for two CPU cores."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "model": {
            "name": "nete",
            "embedding_width": 64,
            "width": 192,
            "dropout": 0.3,
            "rating_layers": 2,
            "tie_embeddings": True,
            "gate_rate_share": 0.02,
        },
        "train": {
            "batch_size": 32,
            "max_epochs": 8,
            "optimizer": "adamw",
            "learning_rate": 0.005,
            "weight_decay": 0.1,
            "warmup_steps": 100,
            "decay": "linear",
            "plateau_factor": 1.0,
            "plateau_limit": 3,
            "table_learning_rate": 0.001,
        },
        "eval": {"keywords": "given"},
        "decode": {"block_repeats": True, "guidance": 0.5},
    }
