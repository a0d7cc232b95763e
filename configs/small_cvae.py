"""The disentangled CVAE, sized and tuned for two CPU cores."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "model": {
            "name": "cvae",
            "width": 128,
            "heads": 2,
            "feed_forward": 256,
            "encoder_layers": 1,
            "plain_widths": (128,),
            "latent_widths": (64, 64, 64),
            "beta": 3.0,
            "shortcuts": True,
            "block_rate_share": 0.3,
            "rating": "biases",
            "validation_rating_weight": 0.0,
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
            "table_learning_rate": 0.002,
            "condition_dropout": 0.1,
        },
        "decode": {"block_repeats": True, "guidance": 1.0},
    }
