"""The model for customers. It has no network: `grounding/` indexes the reviews, and it answers from them alone."""

import dataclasses
from typing import ClassVar

from exrec_jax.models.interface import ModelConfig


@dataclasses.dataclass(frozen=True)
class GroundedConfig(ModelConfig):
    has_network: ClassVar[bool] = False

    @property
    def keyword_columns(self) -> tuple[str, ...]:
        return ("feature",)

    @property
    def reads_rating(self) -> bool:
        return True


CONFIG = GroundedConfig
