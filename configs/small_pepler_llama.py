"""CIER's recipe on SmolLM2, for two CPU cores: a user, an item and a rating prompt a fixed Llama with adapters."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "extends": "small_pepler",
        "model": {
            "pretrained": "HuggingFaceTB/SmolLM2-135M",
            "frozen_layers": 0,
            "lora_rank": 8,
            "dropout": 0.0,
            "rating_token": True,
        },
        "train": {"learning_rate": 0.002, "table_learning_rate": 0.025, "dtype": "auto"},
    }
