"""The disentangled CVAE with distilgpt2 as its decoder, sized for two CPU cores."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "extends": "small_cvae",
        "model": {"pretrained": "distilgpt2", "frozen_layers": 3},
        "data": {"max_tokens": 20},
        "train": {
            "batch_size": 32,
            "max_epochs": 4,
            "learning_rate": 0.002,
            "pretrained_rate_share": 0.07,
            "table_learning_rate": 0.002,
            "warmup_steps": 20,
        },
        # On a few thousand rows, greedy decoding gives nearly everyone the same sentence.
        "decode": {"sampler": "sample", "temperature": 0.6, "top_k": 10, "guidance": 4.0},
        "eval": {"batch_size": 64},
    }
