"""Diffusion-EXR on a pretrained T5, for an accelerator. It words the claim that is chosen for the user and the item."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "extends": "small_diffusion_t5",
        "model": {"pretrained": "google/flan-t5-base", "frozen_layers": 0, "dropout": 0.1},
        "data": {"path": "data/tripadvisor"},
        "train": {"batch_size": 128, "max_epochs": 3, "learning_rate": 0.0003, "warmup_steps": 100},
        "eval": {"batch_size": 128},
    }
