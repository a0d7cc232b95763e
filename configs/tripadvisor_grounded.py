"""The grounded model on the papers' TripAdvisor set. It has no size to choose, so only the data differs."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {"extends": "small_grounded", "data": {"path": "data/tripadvisor"}}
