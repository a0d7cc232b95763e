"""The disentangled CVAE on TripAdvisor, with the pretrained GPT-2 as its decoder.

The batch of 512 runs in eight parts, so that it fits a small accelerator.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "extends": "tripadvisor_cvae",
        "model": {"pretrained": "gpt2"},
        "train": {"accumulation_steps": 8},
    }
