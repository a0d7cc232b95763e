"""A run's life: claiming and locking its folder, beginning it, and the status of each attempt to finish it."""

import contextlib
import importlib.metadata
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import jax
from etils import epath

from exrec_jax import __version__
from exrec_jax.config import loading
from exrec_jax.config.schema import Config
from exrec_jax.data.corpus.format import Corpus, is_corpus, write_corpus
from exrec_jax.nn import sharding
from exrec_jax.runs.folder import COMPILED_FOLDER, RunFolder
from exrec_jax.runs.lock import LOCK_FILE, exclusive
from exrec_jax.runs.migrations import FORMAT_VERSION, ID_LENGTH
from exrec_jax.system import storage
from exrec_jax.system.errors import InputError, TrainingError

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


def check_claim(run: RunFolder) -> None:
    """Refuses a folder unless it is a run, or holds nothing but what a trainer writes before its manifest."""
    if run.has_manifest():
        run.manifest()
    elif run.path.exists() and not (run.path.is_dir() and all(map(_is_leftover, run.path.iterdir()))):
        raise InputError(f"{run.path} holds something that is not a run. Choose a new or empty folder as --workdir.")


def _is_leftover(entry: epath.Path) -> bool:
    if entry.name == COMPILED_FOLDER:
        return entry.is_dir()
    if entry.name == LOCK_FILE:
        return storage.is_remote(entry) or not entry.stat().length
    return entry.name.startswith(storage.DRAFT) and not entry.is_dir()


@contextlib.contextmanager
def locked(run: RunFolder) -> Iterator[None]:
    """The lead takes the lock; if it cannot, every host stops. A read-only folder can take none, and needs none."""
    with contextlib.ExitStack() as held:
        refusal = None
        if sharding.is_lead() and not storage.is_read_only(run.path):
            try:
                run.path.mkdir(parents=True, exist_ok=True)
                held.enter_context(exclusive(run.path))
            except InputError as error:
                refusal = error
            except OSError as error:
                cure = storage.write_cure(error)
                refusal = InputError(f"{run.path} cannot be written ({error}). {cure}, or choose another --workdir.")
        if sharding.on_any_host(refusal is not None):
            raise refusal or InputError(f"The first host could not lock {run.path}; its message says why.")
        yield


def begin(run: RunFolder, config: Config, corpus: Corpus, save: Callable[[epath.Path], None], **facts: Any) -> None:
    """Writes a new run, in place of any that ended before it had anything to resume from.

    `save` fills the folder of assets, and `facts` go into the manifest.
    """
    run.check_writable()
    sharding.wait_for_hosts()
    if sharding.is_lead():
        run.write_manifest(
            {
                "format_version": FORMAT_VERSION,
                "id": uuid.uuid4().hex[:ID_LENGTH],
                "status": "training",
                "config_name": config.name,
                **({"model_hash": digest} if (digest := config.model_hash) else {}),
                "corpus_hash": corpus.digest,
                "whole_hash": corpus.whole_digest,
                "synthetic": bool(corpus.info.get("synthetic")),
                **_environment(),
                "resumed_from_step": 0,
                "best_step": None,
                **facts,
            }
        )
        run.write_config(config)
        with storage.staged_folder(run.assets, marker="catalog.json") as folder:
            save(folder)
        run.seal_assets()
        if not is_corpus(run.corpus):  # In a bucket, a kill leaves a part of one.
            run.corpus.rmtree(missing_ok=True)
        write_corpus(corpus, run.corpus)


@contextlib.contextmanager
def attempt(run: RunFolder, config: Config, corpus: Corpus) -> Iterator[None]:
    """Keeps the manifest's status true while the block trains and scores."""
    run.check_writable()
    sharding.wait_for_hosts()
    if sharding.is_lead():
        storage.remove_drafts(run.path)
        run.update_manifest(status="training", **_environment())
        if not run.corpus.exists():
            write_corpus(corpus, run.corpus)
    sharding.wait_for_hosts()
    try:
        yield
    except BaseException as error:
        if sharding.is_lead():
            with contextlib.suppress(TrainingError):
                run.update_manifest(status="failed" if isinstance(error, Exception) else "interrupted")
        raise
    if sharding.is_lead():
        record_config(run, config)
        run.update_manifest(status="complete")
    sharding.wait_for_hosts()


def record_config(run: RunFolder, config: Config) -> None:
    """Stores settings that have taken effect. The manifest keeps the training settings that they replace."""
    stored, manifest = run.config(), run.manifest()
    if config == stored:
        return
    before, after = loading.keys_of(stored), loading.keys_of(config)
    if earlier := {key: old for key, old in before.items() if key.startswith("train.") and old != after[key]}:
        entry = {"until_step": manifest.get("resumed_from_step", 0), **earlier}
        run.update_manifest(earlier_settings=[*manifest.get("earlier_settings", []), entry])
    run.write_config(config)


def _environment() -> dict[str, Any]:
    return {
        "device_count": jax.device_count(),
        "device_kind": jax.devices()[0].device_kind,
        "process_count": jax.process_count(),
        "libraries": {"exrec_jax": __version__} | {name: importlib.metadata.version(name) for name in _LIBRARIES},
    }
