"""The grounded model at full size, for a large corpus and an accelerator. Its settings have not been tuned."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "extends": "small_grounded",
        "model": {"layers": 4, "width": 512, "feed_forward": 2048, "heads": 8},
        "data": {"path": "data/tripadvisor"},
        "train": {"batch_size": 256, "max_epochs": 15, "learning_rate": 0.0006, "warmup_steps": 1000},
        "decode": {"beam_size": 8},
        "grounding": {"plans": 8},
        "eval": {"batch_size": 512},
    }
