"""What a run knows of all its reviews, beside any network: IDs, titles, a ranker, and the grounds for answers."""

import dataclasses
import functools
import json
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc
from etils import epath

from exrec_jax.components.ranking import ranker
from exrec_jax.components.ranking.amounts import Amounts
from exrec_jax.components.ranking.tuning import tune
from exrec_jax.config.schema import Config
from exrec_jax.data.corpus.format import SPLITS, Corpus, is_corpus, open_corpus
from exrec_jax.recommender.grounds import Grounds, fit_grounds
from exrec_jax.runs.folder import CATALOG_FILE, RunFolder, read_json
from exrec_jax.training.assets import read_history

_RANKING, _CLAIMS = "ranking", "claims"


@dataclasses.dataclass(frozen=True, eq=False)
class Catalog:
    """`users` and `items` are in the order of their first reviews. `grounds` are there if the config grounds."""

    users: list[str]
    items: list[str]
    titles: dict[str, str]
    rating_scale: tuple[float, float]
    grounds: Grounds | None
    make_ranker: Callable[[], ranker.Ranker]

    @functools.cached_property
    def ranker(self) -> ranker.Ranker:
        """Made when first asked for, since explaining has no need of it."""
        return self.make_ranker()

    def save(self, folder: epath.Path) -> None:
        self.ranker.save(folder / _RANKING)
        if self.grounds:
            self.grounds.save(folder / _CLAIMS)
        record = {name: getattr(self, name) for name in ("users", "items", "titles", "rating_scale")}
        (folder / CATALOG_FILE).write_text(json.dumps(record))


def fit_catalog(
    config: Config,
    corpus: Corpus,
    *,
    training_rows_only: bool = False,
    earlier: Grounds | None = None,
    amounts: Amounts | None = None,
    every_host: bool = False,
) -> Catalog:
    """`earlier` grounds, and a ranker's `amounts`, save work that was done on much the same reviews.

    `every_host` says that all processes of the job make this call, so that each can embed a share of the sentences.
    """
    reviews, (low, high) = corpus.reviews, corpus.info["rating_scale"]
    if training_rows_only:
        reviews = reviews.filter(pc.equal(reviews["split"], "train"))
    scale, grounds = (float(low), float(high)), None
    if config.grounding:
        synthetic = bool(corpus.info.get("synthetic"))
        grounds = fit_grounds(
            config.grounding, reviews, scale, corpus.titles, synthetic=synthetic, earlier=earlier, every_host=every_host
        )
    users, items = ([name for name in pc.unique(reviews[side]).to_pylist() if name] for side in ("user", "item"))
    return Catalog(users, items, corpus.titles, scale, grounds, lambda: _fit_ranker(reviews, scale, amounts))


def _fit_ranker(reviews: pa.Table, scale: tuple[float, float], amounts: Amounts | None = None) -> ranker.Ranker:
    return ranker.fit(reviews, scale, amounts or tune(reviews, scale))


def stored_grounds(run: RunFolder, with_readings: bool = True) -> Grounds | None:
    folder = run.assets / _CLAIMS
    run.verify(folder if folder.exists() else run.assets)
    return Grounds.load(folder, with_readings) if folder.exists() else None


def stored_amounts(run: RunFolder) -> Amounts | None:
    """Those of the run's ranker. A run of format 1 has none."""
    folder = run.assets / _RANKING
    if not folder.exists():
        return None
    run.verify(folder / ranker.RANKER_FILE)
    return ranker.read_amounts(folder)


def load_catalog(run: RunFolder, config: Config) -> Catalog:
    """What the run does not store is made from the sentences that it holds: all of it, for a run of format 1."""
    run.verify(run.assets)
    if run.manifest()["format_version"] == 1:
        held = fit_catalog(config, _training_sentences(run))
        # The held-out rows tell what else each user has reviewed, which must not be offered.
        whole = (lambda: open_corpus(run.corpus)) if is_corpus(run.corpus) else (lambda: _training_sentences(run))
        return dataclasses.replace(held, make_ranker=lambda: _fit_ranker(whole().reviews, held.rating_scale))
    record, grounds = read_json(run.assets / CATALOG_FILE), None
    if config.grounding:
        stored = (run.assets / _CLAIMS).exists()
        grounds = (
            Grounds.load(run.assets / _CLAIMS, False)
            if stored
            else fit_catalog(config, _training_sentences(run)).grounds
        )
    scale = record["rating_scale"][0], record["rating_scale"][1]
    load_ranker = functools.partial(ranker.Ranker.load, run.assets / _RANKING)
    return Catalog(record["users"], record["items"], record["titles"], scale, grounds, load_ranker)


def _training_sentences(run: RunFolder) -> Corpus:
    history = read_history(run)
    splits = {split: history.table if split == "train" else history.table.slice(0, 0) for split in SPLITS}
    return Corpus(splits, {"rating_scale": history.rating_scale, "synthetic": run.manifest().get("synthetic")})
