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
            "latent_widths": (64, 48, 32),
        },
        "train": {
            "batch_size": 64,
            "max_epochs": 6,
            "optimizer": "adamw",
            "learning_rate": 0.003,
            "weight_decay": 0.1,
            "warmup_steps": 100,
            "decay": "linear",
            "plateau_factor": 1.0,
            "plateau_limit": 3,
            "table_learning_rate": 0.0005,
        },
    }
