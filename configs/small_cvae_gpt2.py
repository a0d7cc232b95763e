"""The disentangled CVAE with distilgpt2 as its decoder, for two CPU cores. It words the claim that is chosen."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "extends": "small_cvae",
        "model": {"pretrained": "distilgpt2", "frozen_layers": 3, "history": True, "beta": 1.0},
        "persona": {"query": "planned", "encoder": "lexical", "sentences": 3, "user_sentences": 0},
        "data": {"max_words": 20, "max_tokens": 32},
        "train": {
            "batch_size": 32,
            "max_epochs": 1,
            "learning_rate": 0.002,
            "pretrained_rate_share": 0.07,
            "warmup_steps": 20,
        },
        "eval": {"batch_size": 64},
        "decode": {"guidance": 0.5},
    }
