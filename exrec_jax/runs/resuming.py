"""Whether a command may go on with the run in its folder, and with which settings."""

import dataclasses
import logging
import math

from exrec_jax.config import loading
from exrec_jax.config.schema import Config
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.models.interface import MayChange
from exrec_jax.nn import backend
from exrec_jax.runs.checkpoints import stored_steps
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system.errors import InputError

_LIMITS = ("max_epochs", "max_steps", "plateau_limit")
_CURE = "It is untouched. To start a new run, choose another folder with --workdir."
_log = logging.getLogger(__name__)


def has_progress(run: RunFolder) -> bool:
    """Whether the folder holds anything that starting over would lose."""
    if not run.has_manifest():
        return False
    manifest = run.manifest()
    return manifest["status"] == "complete" or bool(manifest.get("best_step") or stored_steps(run.checkpoints))


def config_for(run: RunFolder, recipe: loading.Recipe) -> Config:
    """A run outlives changes to the shipped config that it began from: its stored settings take that one's place."""
    base, began = recipe.base, has_progress(run) and run.manifest()["shipped_config"]
    if not (base and began and began["name"] in (base.name, recipe.name) and began["digest"] != base.digest):
        return recipe.build()
    _log.info(
        "The shipped config %s has changed since %s began, so that run keeps the settings in its config.json. "
        "To train the present %s, choose another --workdir.",
        *(base.name, run.path, base.name),
    )
    # Where the data lie and how many hosts there are is for each command to say.
    anew = {"data.path": base.settings.get("data.path"), "data.events": (), "sharding.multihost": False}
    return loading.changed(run.config(), anew | recipe.own)


def with_dtype(run: RunFolder, config: Config) -> Config:
    """Settles train.dtype="auto": a run keeps the type that it has, and a new one takes the best for this backend."""
    if config.train.dtype != "auto":
        return config
    dtype = run.config().train.dtype if has_progress(run) else backend.current().dtype
    return loading.changed(config, {"train.dtype": dtype})


def corpus_for(run: RunFolder, given: Corpus, from_reviews: bool) -> Corpus:
    """Returns the corpus to go on with. Another release may cut other clauses from the same file of reviews."""
    if run.was_made_from(given):
        return given
    if from_reviews and (own := run.own_corpus()) and given.has_reviews_of(own):
        return own
    raise InputError(f"{run.path} was trained on a different corpus, so it cannot resume on this one. {_CURE}")


def check_resume(run: RunFolder, config: Config) -> None:
    """Refuses to go on with another model, damaged files, or weights that would be trained over."""
    manifest, stored = run.manifest(), run.config()
    if changes := loading.forbidden_changes(stored, config, MayChange.ON_RESUME):
        raise InputError(f"{run.path} was trained with other settings: {', '.join(changes[:6])}. {_CURE}")
    run.verify(run.assets)
    if (best := manifest.get("best_step")) is None:
        return
    run.verify(run.best / str(best))
    if not stored_steps(run.checkpoints) and (manifest["status"] != "complete" or _raises_a_limit(stored, config)):
        raise InputError(
            f"{run.path} has trained weights, but its checkpoints are gone, so it cannot go on. It is untouched. "
            "Restore checkpoints/ from a copy, score it as it is with `exrec evaluate`, or choose another --workdir."
        )


def _raises_a_limit(stored: Config, config: Config) -> bool:
    return any((getattr(config.train, k) or math.inf) > (getattr(stored.train, k) or math.inf) for k in _LIMITS)


def without_idle_changes(run: RunFolder, config: Config) -> Config:
    """Takes back changes to train.* where no step is left to train with them, and says so."""
    # A limit does have an effect on an unfinished run: it ends it.
    limits = () if run.manifest()["status"] == "complete" else _LIMITS
    train = dataclasses.replace(run.config().train, **{limit: getattr(config.train, limit) for limit in limits})
    kept = dataclasses.replace(config, train=train)
    if idle := loading.differences(kept, config):
        _log.warning(
            "Warning: %s has no steps left to train, so these changes have no effect and are not recorded: %s. "
            "To train with them, choose another --workdir, or raise the limit that ended the run "
            "(train.max_epochs, train.max_steps or train.plateau_limit).",
            *(run.path, ", ".join(idle)),
        )
    return kept
