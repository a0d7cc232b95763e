"""Diffusion-EXR, sized and tuned for two CPU cores. Unlike the paper's, it may copy words from the histories."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "model": {
            "name": "diffusion",
            "width": 128,
            "feed_forward": 256,
            "heads": 2,
            "dropout": 0.1,
            "tie_embeddings": True,
            "id_range": 0.01,
            "rating": "biases",
            "rating_weight": 1.0,
            "encoder_layers": 1,
            "clean_share": 0.75,
            "copy": True,
        },
        "train": {
            "batch_size": 64,
            "max_epochs": 8,
            "optimizer": "adamw",
            "learning_rate": 0.003,
            "weight_decay": 0.3,
            "warmup_steps": 100,
            "decay": "linear",
            "plateau_factor": 1.0,
            "plateau_limit": 3,
            "table_learning_rate": 0.0015,
            "condition_dropout": 0.1,
        },
        "persona": {"sentences": 5, "user_sentences": 1},
        "decode": {"block_repeats": True, "guidance": 1.0},
    }
