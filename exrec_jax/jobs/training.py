"""The whole of `train`: read the data, fit assets, train weights, and score."""

import logging
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax

from exrec_jax.config import loading
from exrec_jax.config.schema import Config
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.data.readers.frames import Frame
from exrec_jax.evaluation.folders import whole_scores
from exrec_jax.evaluation.scoring import SCORING_KEYS, score_split, scoring_settings, warn_of_leaks
from exrec_jax.jobs.sources import load_corpus
from exrec_jax.nn import sharding
from exrec_jax.nn.pretrained.sentence_bert import MINILM
from exrec_jax.recommender.catalog import fit_catalog, stored_amounts, stored_grounds
from exrec_jax.recommender.grounds import Grounds
from exrec_jax.runs import lifecycle, resuming
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system import machine
from exrec_jax.system.signals import reliable_ctrl_c
from exrec_jax.system.storage import PathLike
from exrec_jax.training.assets import LEXICAL, Assets
from exrec_jax.training.feed import check_batch_size
from exrec_jax.training.fitting import train_weights
from exrec_jax.training.progress import steps_remain
from exrec_jax.training.trained import open_trained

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
    sharding.join_hosts(config.sharding.multihost)
    machine.use_compilation_cache(run.compiled)
    if config.model.has_network:
        check_batch_size(config, jax.device_count())
    lifecycle.check_claim(run)
    begun_on = run.manifest()["corpus_hash"] if resuming.has_progress(run) else None
    corpus = load_corpus(config, table, sparse=not config.model.has_network, trained_on=begun_on)
    config = resuming.with_dtype(run, _with_encoder(config, corpus))
    warn_of_leaks(config)
    with lifecycle.locked(run):
        if resuming.has_progress(run):
            resuming.check_resume(run, config, corpus, SCORING_KEYS)
            rows = corpus.splits["train"].num_rows
            if trained_out := not (config.model.has_network and steps_remain(run, config, rows)):
                config = resuming.without_idle_changes(run, config)
            if run.manifest()["status"] == "complete":
                if trained_out and not test:
                    return {}
                if result := _stored_scores(run, config):
                    return result
                if trained_out:
                    return _score_again(run, config, corpus)
            assets = Assets.load(run, config) if config.model.has_network else None
            grounds = stored_grounds(run)
        else:
            assets, grounds = _begin(run, config, corpus, base)
        with lifecycle.attempt(run, config, corpus):
            trained, meter = train_weights(run, config, corpus, assets) if assets else (None, None)
            if not test:
                return {}
            _log.info("Scoring %s on the test split.", f"the weights of step {trained.step}" if trained else "answers")
            folder = run.evaluations / "test"
            return score_split(config, trained, grounds, corpus, "test", folder, meter, amounts=stored_amounts(run))


def _begin(
    run: RunFolder, config: Config, corpus: Corpus, base: loading.Base | None
) -> tuple[Assets | None, Grounds | None]:
    """Fits and stores all that needs no gradient."""
    assets = Assets.fit(config, corpus) if config.model.has_network else None
    catalog = fit_catalog(config, corpus, every_host=True)
    lifecycle.begin(run, config, corpus, [catalog, *filter(None, [assets])], base)
    return assets, catalog.grounds


def _with_encoder(config: Config, corpus: Corpus) -> Config:
    if config.persona and config.persona.encoder == "auto":
        return loading.changed(config, {"persona.encoder": LEXICAL if corpus.info.get("synthetic") else MINILM})
    return config


def _stored_scores(run: RunFolder, config: Config) -> dict[str, Any] | None:
    """Returns a finished run's scores, if they are whole and were made as `config` asks."""
    result = whole_scores(run.evaluations / "test")
    if result is None or loading.differences(run.config(), config, ("name", "data.path", "sharding.")):
        return None
    asked = scoring_settings(config, run.manifest()["best_step"])
    if any(asked.get(key, used) != used for key, used in result.get("settings", {}).items()):
        return None
    _log.info("%s has finished already.", run.path)
    return result


def _score_again(run: RunFolder, config: Config, corpus: Corpus) -> dict[str, Any]:
    run.check_writable()
    _log.info("%s has finished training. Scoring it again on the test split.", run.path)
    trained = open_trained(run, config, sharding.make_mesh()) if config.model.has_network else None
    folder = run.evaluations / "test"
    result = score_split(config, trained, stored_grounds(run), corpus, "test", folder, amounts=stored_amounts(run))
    if sharding.is_lead():
        lifecycle.record_config(run, config)
    return result
