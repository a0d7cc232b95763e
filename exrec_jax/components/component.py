"""What every part of a run can do, and the data that it learns from."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar, Protocol, Self

import pyarrow as pa
import pyarrow.compute as pc
from etils import epath

from exrec_jax.config.schema import Config
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.runs.folder import RunFolder


@dataclasses.dataclass(frozen=True)
class TrainingData:
    """A corpus, with those of its `reviews` that a component may learn from.

    `every_host` says that all processes of the job fit together, so that each can embed a share of the sentences.
    `lost` has the rows that an update took out of each split.
    """

    corpus: Corpus
    reviews: pa.Table
    every_host: bool = False
    lost: Mapping[str, pa.Table] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, corpus: Corpus, *, training_rows_only: bool = False, every_host: bool = False) -> Self:
        reviews = corpus.reviews
        return cls(corpus, reviews.filter(pc.field("split") == "train") if training_rows_only else reviews, every_host)

    @property
    def rating_scale(self) -> tuple[float, float]:
        low, high = self.corpus.info["rating_scale"]
        return float(low), float(high)


class Component(Protocol):
    """A part of a run. `FILE` names a file under assets/ by which a run shows that it stores this part."""

    FILE: ClassVar[str]

    @classmethod
    def fit(cls, config: Config, data: TrainingData) -> Self:
        """Learns from nothing but `data`."""

    def update(self, config: Config, data: TrainingData) -> Self:
        """Returns a component for `data`, reusing the work that still holds. This one is left as it is."""

    def save(self, assets: epath.Path) -> None:
        """Adds its files to a local folder."""

    @classmethod
    def load(cls, config: Config, run: RunFolder) -> Self:
        """Reads what `save` wrote."""
