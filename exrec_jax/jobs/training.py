"""The whole of `train`: data, the run folder, training, and scores."""

import contextlib
import logging
import os
from collections.abc import Mapping
from typing import Any

import jax

from exrec_jax import machine, sharding
from exrec_jax.config import loading
from exrec_jax.config.schema import Config
from exrec_jax.corpus.format import Corpus, is_corpus, write_corpus
from exrec_jax.errors import InputError
from exrec_jax.evaluation.losses import LossMeter
from exrec_jax.evaluation.scoring import SCORING_KEYS, score_split, scoring_settings, warn_of_leaks
from exrec_jax.generation.conditions import ConditionBuilder
from exrec_jax.jobs.sources import load_corpus
from exrec_jax.models.network import Network
from exrec_jax.pretrained.sentence_bert import MINILM
from exrec_jax.runs.assets import LEXICAL, Assets
from exrec_jax.runs.checkpoints import CheckpointFolder
from exrec_jax.runs.folder import RunFolder, library_versions, read_json
from exrec_jax.runs.lock import LOCK_FILE, exclusive
from exrec_jax.runs.trained import Trained
from exrec_jax.training.feed import Feed, check_batch_size
from exrec_jax.training.interruption import Preempted
from exrec_jax.training.loop import Trainer

_MAY_CHANGE_ON_RESUME = (
    *(key for key in SCORING_KEYS if key != "persona.query"),
    *("name", "data.path", "data.split_index", "train.max_", "train.checkpoint_every_steps", "train.log_every_steps"),
    *("train.learning_rate", "train.table_learning_rate", "train.plateau_limit", "train.accumulation_steps"),
    *("train.tensorboard", "train.profile", "train.dtype"),
)
_log = logging.getLogger(__name__)


def train_model(
    config: str | os.PathLike[str] | Mapping[str, Any],
    *,
    data: str | os.PathLike[str] | None = None,
    workdir: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Does what `exrec train` does, and returns the contents of eval/test/scores.json.

    `config` is a config's name, its file, or the dict that its get_config() would return. `settings` changes keys,
    as in {"train.max_epochs": 3}. Calling it again with the same arguments resumes.
    """
    return train(*plan(config, data, workdir, settings))


def plan(
    source: str | os.PathLike[str] | Mapping[str, Any],
    data: str | os.PathLike[str] | None,
    workdir: str | os.PathLike[str] | None,
    settings: Mapping[str, Any] | None,
) -> tuple[Config, RunFolder]:
    config = loading.load_config(
        source, {**(settings or {}), **({} if data is None else {"data.path": os.fspath(data)})}
    )
    return config, RunFolder(workdir or os.path.join("runs", config.name))


def train(config: Config, run: RunFolder) -> dict[str, Any]:
    sharding.join_hosts(config.sharding.multihost)
    machine.use_compilation_cache()
    check_batch_size(config, jax.device_count())
    _check_folder(run)
    corpus = load_corpus(config)
    if config.persona and config.persona.encoder == "auto":
        config = loading.changed(config, {"persona.encoder": LEXICAL if corpus.info.get("synthetic") else MINILM})
    warn_of_leaks(config)
    with contextlib.ExitStack() as held:
        _lock(run, held)
        resuming = run.is_run() and bool(CheckpointFolder(run.checkpoints).steps() or run.manifest().get("best_step"))
        if resuming:
            _check_resume(run, config, corpus)
            if result := _finished_result(run, config):
                _log.info("%s has finished already.", run.path)
                return result
            _check_checkpoints(run)
        assets = Assets.load(run.assets, config) if resuming else Assets.fit(config, corpus)
        sharding.wait_for_hosts()
        if sharding.is_lead():
            _record_start(run, config, corpus, None if resuming else assets)
        sharding.wait_for_hosts()
        status = "failed"
        try:
            result = _train_and_score(run, config, corpus, assets)
            status = "complete"
        except (Preempted, KeyboardInterrupt):
            status = "interrupted"
            raise
        finally:
            if sharding.is_lead():
                with contextlib.suppress(*(() if status == "complete" else (OSError,))):
                    run.update_manifest(status=status)
        sharding.wait_for_hosts()
        return result


def _check_folder(run: RunFolder) -> None:
    if not run.path.exists() or run.is_run():
        return
    if not run.path.is_dir() or {e.name for e in run.path.iterdir()} - {LOCK_FILE, "manifest.json.partial"}:
        raise InputError(f"{run.path} holds something that is not a run. Choose a new or empty folder as --workdir.")


def _lock(run: RunFolder, held: contextlib.ExitStack) -> None:
    """The lead takes the lock; if it cannot, every host stops."""
    refusal = None
    if sharding.is_lead():
        try:
            run.path.mkdir(parents=True, exist_ok=True)
            held.enter_context(exclusive(run.path))
        except InputError as error:
            refusal = error
    if sharding.on_any_host(refusal is not None):
        raise refusal or InputError(f"Another trainer is using {run.path}.")


def _check_resume(run: RunFolder, config: Config, corpus: Corpus) -> None:
    cure = "It is untouched. To start a new run, choose another folder with --workdir."
    if run.manifest()["corpus_hash"] != corpus.digest:
        raise InputError(f"{run.path} was trained on a different corpus, so it cannot resume on this one. {cure}")
    if changes := loading.differences(run.config(), config, _MAY_CHANGE_ON_RESUME):
        raise InputError(f"{run.path} was trained with other settings: {', '.join(changes[:6])}. {cure}")


def _check_checkpoints(run: RunFolder) -> None:
    """Training would start over, and replace the finished weights after its first epoch."""
    if run.manifest()["status"] == "complete" and not CheckpointFolder(run.checkpoints).steps():
        raise InputError(
            f"{run.path} has finished and its checkpoints are gone, so it cannot go on. It is untouched. "
            "Score it again with `exrec evaluate`, or start a new run with another --workdir."
        )


def _finished_result(run: RunFolder, config: Config) -> dict[str, Any] | None:
    manifest, scores = run.manifest(), run.evaluations / "test" / "scores.json"
    if manifest["status"] != "complete" or not scores.exists():
        return None
    if loading.differences(run.config(), config, ("name", "data.path", "sharding.")):
        return None
    result = read_json(scores)
    return result if result.get("settings") == scoring_settings(config, manifest["best_step"]) else None


def _record_start(run: RunFolder, config: Config, corpus: Corpus, new_assets: Assets | None) -> None:
    run.update_manifest(
        status="training",
        config_name=config.name,
        corpus_hash=corpus.digest,
        synthetic=bool(corpus.info.get("synthetic")),
        device_count=jax.device_count(),
        device_kind=jax.devices()[0].device_kind,
        process_count=jax.process_count(),
        libraries=library_versions(),
        **({} if new_assets is None else {"resumed_from_step": 0, "best_step": None}),
    )
    run.write_config(config)
    if new_assets is not None:
        run.assets.rmtree(missing_ok=True)
        run.corpus.rmtree(missing_ok=True)
        new_assets.save(run.assets)
    if not is_corpus(run.corpus):
        write_corpus(corpus, run.corpus)


def training_feed(config: Config, builder: ConditionBuilder, assets: Assets, mesh: Any) -> Feed:
    rows, model = assets.history.table, config.model
    conditions = builder.of_split(rows, model.keyword_columns, training=True)
    plain = builder.of_split(rows, (), training=True) if model.keyword_columns and model.keyword_dropout else None
    return Feed(config, conditions, plain, builder.training_targets, mesh)


def _train_and_score(run: RunFolder, config: Config, corpus: Corpus, assets: Assets) -> dict[str, Any]:
    mesh, model, dimensions = sharding.make_mesh(), config.model, assets.dimensions
    network, builder = Network(model, dimensions, config.train.dtype), ConditionBuilder(config, assets)
    sizes = (
        len(assets.history),
        dimensions.users - 1,
        dimensions.items - 1,
        dimensions.vocabulary,
        mesh.size,
        jax.default_backend(),
    )
    _log.info("%d training rows, %d users, %d items, %d tokens; %d %s device(s)", *sizes)
    feed, meter = training_feed(config, builder, assets, mesh), LossMeter(network, mesh, config.eval.batch_size)
    rows = corpus.splits["validation"]
    # A model that always had keywords is validated with them, however it is to be scored.
    keywords = config.given_keywords if model.keyword_dropout else model.keyword_columns
    validation = (builder.of_split(rows, keywords), builder.targets(rows))
    weights, step = Trainer(run, config, network, feed, lambda weights: meter(weights, *validation), mesh).train()
    _log.info("Scoring the weights of step %d on the test split.", step)
    trained = Trained(config, assets, network, weights, mesh, step)
    return score_split(trained, builder, corpus, "test", run.evaluations / "test", meter)
