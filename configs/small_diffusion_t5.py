"""Diffusion-EXR on a pretrained T5, for two CPU cores. It words the claim that is chosen for the user and the item."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "model": {
            "name": "diffusion",
            "pretrained": "google/flan-t5-small",
            "frozen_layers": 4,
            "dropout": 0.0,
            "id_range": 0.01,
            "context_weight": 0.1,
            "clean_share": 0.75,
        },
        "data": {"max_words": 20, "max_tokens": 32},
        "persona": {"query": "planned", "encoder": "lexical", "sentences": 3},
        "train": {
            "batch_size": 16,
            "max_epochs": 2,
            "optimizer": "adamw",
            "learning_rate": 0.0005,
            "warmup_steps": 10,
            "decay": "linear",
            "dtype": "auto",
        },
        "eval": {"batch_size": 32},
        "decode": {"sampler": "beam", "block_repeats": True},
    }
