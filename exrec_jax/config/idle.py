"""Keys that a config accepts, so that older programs keep working, and that do nothing."""

import dataclasses
import logging
from collections.abc import Iterable

from exrec_jax.config import schema
from exrec_jax.models.interface import ModelConfig
from exrec_jax.models.peter import PeterConfig

_RETIRED = frozenset(f"grounding.{name}" for name in ("plans", "specificity", "steering", "fluency"))
_SECTIONS_OF_A_NETWORK = {"model": PeterConfig, "train": schema.TrainConfig, "decode": schema.DecodeConfig}
_OF_A_NETWORK = frozenset(
    {
        f"{section}.{field.name}"
        for section, kind in _SECTIONS_OF_A_NETWORK.items()
        for field in dataclasses.fields(kind)
    }
    | {"data.vocabulary_size", "data.max_tokens"}
) - {"model.name"}
_log = logging.getLogger(__name__)


def idle_keys(model: type[ModelConfig]) -> frozenset[str]:
    return _RETIRED if model.has_network else _RETIRED | _OF_A_NETWORK


def warn_of_idle(config: schema.Config, given: Iterable[str]) -> None:
    """`given` are the keys that the user set."""
    idle, grounding = idle_keys(type(config.model)), config.grounding
    if grounding and not (grounding.quote or grounding.writer or config.generates):
        idle |= {"grounding.quote"}
    if named := [key for key in given if key in idle]:
        _log.warning(
            "Warning: no effect: %s. The grounded model trains no network, and quotes reviewers unless "
            "grounding.writer names a model; see docs/grounded.md.",
            ", ".join(named),
        )
