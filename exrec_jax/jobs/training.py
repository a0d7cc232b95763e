"""The whole of `train`: read the data, decide whether to start, resume or report, then fit and score."""

import logging
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax

from exrec_jax.components.component import TrainingData
from exrec_jax.config import loading
from exrec_jax.config.schema import LEXICAL, Config
from exrec_jax.data.corpus.format import Corpus, is_corpus
from exrec_jax.data.readers.typed_tables import Frame
from exrec_jax.evaluation.results import whole_scores
from exrec_jax.evaluation.scoring import score_split, scoring_settings, warn_of_leaks
from exrec_jax.jobs import requirements
from exrec_jax.jobs.sources import load_corpus
from exrec_jax.nn import sharding
from exrec_jax.nn.pretrained.encoders import MINILM
from exrec_jax.recommender.recommender import Recommender
from exrec_jax.runs import lifecycle, resuming
from exrec_jax.runs.folder import RunFolder
from exrec_jax.runs.pins import ENCODER_KEYS
from exrec_jax.system.signals import reliable_ctrl_c
from exrec_jax.system.storage import PathLike
from exrec_jax.training.feed import check_batch_size
from exrec_jax.training.progress import steps_remain

_log = logging.getLogger(__name__)


class Plan(NamedTuple):
    """What to train, where, and the shipped config that it rests on."""

    config: Config
    run: RunFolder
    base: loading.Base | None


def train_model(
    config: PathLike | Mapping[str, Any],
    *,
    data: PathLike | Frame | None = None,
    workdir: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Does what `exrec train` does, and returns the contents of eval/test/scores.json.

    `config` is a config's name, its file, or the dict that its get_config() would return. `settings` changes keys,
    as in {"train.max_epochs": 3}. `data` may also be a pandas, Polars or Arrow table of reviews. Calling it again with
    the same arguments resumes.
    """
    with reliable_ctrl_c():
        if data is None or isinstance(data, str | os.PathLike):
            return train(*plan(config, data, workdir, settings))
        planned, run, base = plan(config, None, workdir, settings)
        # A table has no path, so the run's config names the run's own copy of its corpus.
        planned = loading.changed(planned, {"data.path": os.fspath(run.corpus)})
        return train(planned, run, base, data)


def plan(
    source: PathLike | Mapping[str, Any],
    data: PathLike | None,
    workdir: PathLike | None,
    settings: Mapping[str, Any] | None,
) -> Plan:
    recipe = loading.read_recipe(
        source, {**(settings or {}), **({} if data is None else {"data.path": os.fspath(data)})}
    )
    run = RunFolder(workdir or os.path.join("runs", recipe.name))
    return Plan(resuming.config_for(run, recipe), run, recipe.base)


def train(
    config: Config, run: RunFolder, base: loading.Base | None, table: Frame | None = None, *, test: bool = True
) -> dict[str, Any]:
    """Without `test`, the test split is left unscored and the result is empty."""
    requirements.check_packages(config)
    with sharding.jax_job(config.sharding.multihost, run.compiled):
        return _train(config, run, base, table, test)


def _train(
    config: Config, run: RunFolder, base: loading.Base | None, table: Frame | None, test: bool
) -> dict[str, Any]:
    if config.network:
        check_batch_size(config.network, jax.device_count())
    lifecycle.check_claim(run)
    corpus = load_corpus(config, table)
    config = resuming.with_dtype(run, _with_encoder(config, corpus))
    warn_of_leaks(config)
    with lifecycle.locked(run):
        if resuming.has_progress(run):
            from_reviews = table is not None or not (config.data.path is None or is_corpus(config.data.path))
            corpus = resuming.corpus_for(run, corpus, from_reviews or bool(config.data.events))
            resuming.check_resume(run, config)
            if not (config.network and steps_remain(run, config.network, corpus.splits["train"].num_rows)):
                config = resuming.without_idle_changes(run, config)
                if run.manifest()["status"] == "complete":
                    return _scores_of_finished(run, config, corpus) if test else {}
            recommender = Recommender.load(config, run)
        else:
            requirements.check_models(config, corpus.has_text)
            recommender = Recommender.fit(config, TrainingData.of(corpus, every_host=True))
            recommender.begin(run, corpus, shipped_config=base and {"name": base.name, "digest": base.digest})
        with recommender.trained_in(run, corpus):
            return _score(run, recommender, corpus) if test else {}


def _with_encoder(config: Config, corpus: Corpus) -> Config:
    if config.persona and config.persona.encoder == "auto":
        return loading.changed(config, {"persona.encoder": LEXICAL if corpus.info.get("synthetic") else MINILM})
    return config


def _score(run: RunFolder, recommender: Recommender, corpus: Corpus) -> dict[str, Any]:
    generation = recommender.generation
    _log.info(
        "Scoring %s on the test split.", f"the weights of step {generation.trained.step}" if generation else "answers"
    )
    return score_split(recommender, corpus, "test", run.evaluations / "test")


def _scores_of_finished(run: RunFolder, config: Config, corpus: Corpus) -> dict[str, Any]:
    """Returns the stored scores if they are whole and were made as `config` asks, and otherwise makes them again."""
    result, asked = whole_scores(run.evaluations / "test"), scoring_settings(config, run.manifest()["best_step"])
    ignored = ("name", "data.path", "data.events", "sharding.", *ENCODER_KEYS)
    same_config = not loading.differences(run.config(), config, ignored)
    if result and same_config and all(asked.get(key, used) == used for key, used in result.get("settings", {}).items()):
        _log.info("%s has finished already.", run.path)
        return result
    run.check_writable()
    _log.info("%s has finished training. Scoring it again.", run.path)
    result = _score(run, Recommender.load(config, run), corpus)
    if sharding.is_lead():
        lifecycle.record_config(run, config)
    return result
