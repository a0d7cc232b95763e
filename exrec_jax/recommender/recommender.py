"""A fitted run: a ranker, a rating predictor, and a way to explain, which is claims, a network or both."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator
from multiprocessing.pool import ThreadPool
from typing import TYPE_CHECKING, Any, TypeVar

from etils import epath

from exrec_jax.components.claims.index import ReviewIndex
from exrec_jax.components.component import Component, TrainingData
from exrec_jax.components.ids import IdMaps
from exrec_jax.components.ranking.ranker import Ranker
from exrec_jax.components.ratings import RatingModel
from exrec_jax.config.schema import Config
from exrec_jax.data.corpus.format import SPLITS, Corpus
from exrec_jax.runs import lifecycle, pins
from exrec_jax.runs.folder import RunFolder
from exrec_jax.training.assets import read_history

if TYPE_CHECKING:
    from exrec_jax.components.generation import Generation

C = TypeVar("C", bound=Component)
Kind = type[Component]


def components_of(config: Config) -> list[Kind]:
    """Returns the components that a run of this config has. Without claims, the network predicts the ratings."""
    kinds: list[Kind] = []
    if config.network:
        # Imported late, since Orbax and Optax would add a second to every command on a run without a network.
        from exrec_jax.components.generation import Generation

        kinds.append(Generation)
    return [*kinds, IdMaps, Ranker, *((RatingModel, ReviewIndex) if config.grounding else ())]


class Recommender:
    """`recommender[Ranker]` is one of its components. Each is made on first use: explaining needs no ranker.

    `reusable` are the components that an update can start from.
    """

    def __init__(self, config: Config, make: Callable[[Kind], Any], reusable: Collection[Kind] | None = None) -> None:
        self.config, self.kinds = config, components_of(config)
        self.reusable = self.kinds if reusable is None else reusable
        self._component = functools.cache(make)

    def __getitem__(self, kind: type[C]) -> C:
        return self._component(kind)

    @property
    def generation(self) -> "Generation | None":
        return self._component(self.kinds[0]) if self.config.network else None

    @classmethod
    def fit(cls, config: Config, data: TrainingData) -> "Recommender":
        return Recommender(config, lambda kind: kind.fit(config, data))

    def update(self, data: TrainingData) -> "Recommender":
        """Returns a recommender for other data, and leaves this one as it is."""
        config = self.config

        def make(kind: Kind) -> Component:
            return self[kind].update(config, data) if kind in self.reusable else kind.fit(config, data)

        return Recommender(config, make)

    def save(self, assets: epath.Path) -> None:
        for kind in self.kinds:
            self[kind].save(assets)

    def fit_all(self) -> None:
        """Makes every component now. In a job of several hosts, each must call it."""
        # Tuning the ranker is slow, needs no other component, and leaves the interpreter free.
        with ThreadPool(1) as pool:
            ranker = pool.apply_async(self._component, [Ranker])
            for kind in self.kinds:
                if kind is not Ranker:
                    self._component(kind)
            ranker.get()

    def begin(self, run: RunFolder, corpus: Corpus, **facts: Any) -> None:
        """Writes a new run that holds all but a network's weights. `facts` go into its manifest."""
        self.fit_all()
        pretrained = pins.record(self.config, corpus.has_text)
        lifecycle.begin(run, self.config, corpus, self.save, pretrained=pretrained, **facts)

    @contextlib.contextmanager
    def trained_in(self, run: RunFolder, corpus: Corpus) -> Iterator[None]:
        """Gives a run that has begun its network's weights, and marks it complete once the block has ended too."""
        with lifecycle.attempt(run, self.config, corpus):
            if self.generation:
                self.generation.train(run, corpus)
            yield

    @classmethod
    def load(cls, config: Config, run: RunFolder) -> "Recommender":
        """A component that the run does not store, such as claims for a plain network, is fitted on what it holds."""
        run.verify(run.assets)
        config = pins.with_pins(config, run)
        stored = [kind for kind in components_of(config) if run.has_asset(kind.FILE)]

        def make(kind: Kind) -> Component:
            if kind in stored:
                return kind.load(config, run)
            # The held-out rows tell what else each user has reviewed, which must not be offered.
            whole = run.own_corpus() if kind is Ranker or not run.has_asset("history.parquet") else None
            return kind.fit(config, TrainingData.of(whole or _training_sentences(run)))

        return Recommender(config, make, stored)


def _training_sentences(run: RunFolder) -> Corpus:
    history = read_history(run)
    splits = {split: history.table if split == "train" else history.table.slice(0, 0) for split in SPLITS}
    return Corpus(splits, {"rating_scale": history.rating_scale, "synthetic": run.manifest().get("synthetic")})
