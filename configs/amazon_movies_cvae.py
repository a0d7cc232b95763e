"""The disentangled CVAE on Amazon Movies and TV at the paper's settings."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "extends": "tripadvisor_cvae",
        "data": {"path": "data/amazon_movies"},
    }
