"""The grounded model: the one to show to customers. It trains no network. docs/shops.md explains it."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {"model": {"name": "grounded"}}
