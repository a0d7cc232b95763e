"""Explainable recommendation in JAX. The names in `__all__` are public; every module is internal."""

import importlib
import sys
import types
from typing import Any

__version__ = "0.3.0"

# Names resolve on first use, so that `--help` and scoring never wait for JAX.
_HOMES = {
    "Explainer": "recommender.explainer",
    "Explanation": "recommender.answers",
    "IdTable": "models.interface",
    "InputError": "system.errors",
    "Model": "models.interface",
    "ModelConfig": "models.interface",
    "Stage": "models.interface",
    "Term": "models.interface",
    "load": "recommender.explainer",
    "prepare_corpus": "data.preparing.preparation",
    "score": "evaluation.metrics.scorer",
    "train_model": "jobs.training",
}
__all__ = ["Explainer", "Explanation", "InputError", "load", "prepare_corpus", "score", "train_model"]
__all__ += ["IdTable", "Model", "ModelConfig", "Stage", "Term"]  # For a model of one's own.


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


class _Package(types.ModuleType):
    """Keeps the function `score` in place when the command's module of that name is imported."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not (name in _HOMES and isinstance(value, types.ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
