"""Diffusion-EXR on Amazon Clothing, Shoes and Jewelry at the paper's settings."""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "extends": "tripadvisor_diffusion",
        "data": {"path": "data/amazon_csj"},
    }
