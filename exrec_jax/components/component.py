"""What every part of a run can do, and the data that it learns from."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import ClassVar, Protocol, Self

import pyarrow as pa
import pyarrow.compute as pc
from etils import epath

from exrec_jax.config.schema import Config
from exrec_jax.data.corpus.events import as_events
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.data.corpus.products import by_product, catalogue_by_product, on_one_side, without_copies
from exrec_jax.runs.folder import RunFolder


@dataclasses.dataclass(frozen=True)
class TrainingData:
    """A corpus, with those of its `reviews` and `events` that a component may learn from.

    In these and in `catalogue`, each variant is replaced by the item that stands for its product.

    `every_host` says that all processes of the job fit together, so that each can embed a share of the sentences.
    `lost` has the rows that an update took out of each split.
    """

    corpus: Corpus
    reviews: pa.Table
    events: pa.Table
    training_rows_only: bool = False
    every_host: bool = False
    lost: Mapping[str, pa.Table] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls,
        corpus: Corpus,
        *,
        training_rows_only: bool = False,
        every_host: bool = False,
        lost: Mapping[str, pa.Table] | None = None,
    ) -> Self:
        reviews, events, products = corpus.reviews, corpus.events, corpus.products
        if products or len(events):
            reviews, events = on_one_side([by_product(table, products) for table in (reviews, events)])
        if products:
            reviews = without_copies(reviews, corpus.reviews["item"])
        if training_rows_only:
            reviews, events = (table.filter(pc.field("split") == "train") for table in (reviews, events))
        return cls(corpus, reviews, as_events(events), training_rows_only, every_host, lost or {})

    @functools.cached_property
    def catalogue(self) -> pa.Table:
        return catalogue_by_product(self.corpus.catalogue, self.corpus.products)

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
