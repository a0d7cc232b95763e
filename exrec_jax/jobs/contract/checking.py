"""The whole of `check`: a config's model, trained briefly on a few made-up reviews, and each check's verdict."""

import pathlib
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

from exrec_jax.config import loading
from exrec_jax.config.schema import Config
from exrec_jax.data.corpus.format import write_corpus
from exrec_jax.data.corpus.sample import ten_guests
from exrec_jax.jobs.contract import one_batch, whole_run
from exrec_jax.jobs.training import train
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system import machine
from exrec_jax.system.errors import InputError
from exrec_jax.training.assets import LEXICAL
from exrec_jax.training.trainer import Trainer

_SETTINGS = {
    "train.batch_size": 16,
    "train.max_steps": 8,
    "train.optimizer": "adamw",
    "train.learning_rate": 0.01,
    "train.tensorboard": False,
    "eval.batch_size": 16,
}
_MAY_BE_SET = ("model.", "train.learning_rate", "seed")


def _config(source: str, settings: Mapping[str, Any]) -> Config:
    """Keeps the model's settings. The others suit a real corpus and hours of training."""
    given = loading.load_config(source, settings)
    if not given.model.has_network:
        raise InputError(f"The model {given.model.name!r} has no network to check. Name the config of one that has.")
    if fixed := [key for key in settings if not key.startswith(_MAY_BE_SET)]:
        raise InputError(f"The checks fix {', '.join(fixed)}. Set only model.*, train.learning_rate and seed.")
    model = {key: value for key, value in loading.keys_of(given).items() if key.startswith("model.")}
    persona = {"persona.encoder": LEXICAL, "persona.sentences": 2} if given.persona else {}
    # Checks that ask for an answer have only a row's feature to give it.
    keywords = {"eval.keywords": "none"} if len(given.model.keyword_columns) > 1 else {}
    return loading.build(_SETTINGS | model | persona | keywords | dict(settings))


def check_model(source: str, settings: Mapping[str, Any]) -> Iterator[tuple[str, str | None]]:
    """Yields each claim of the contract, with how the model breaks it or with None."""
    config, corpus = _config(source, settings), ten_guests()
    machine.use_compilation_cache()
    model = one_batch.Overfitted(Trainer(config, corpus))
    for claim, check in one_batch.CHECKS.items():
        yield claim, check(model)
    with tempfile.TemporaryDirectory() as scratch:
        data, run = pathlib.Path(scratch, "corpus"), pathlib.Path(scratch, "run")
        write_corpus(corpus, data)
        train(loading.changed(config, {"data.path": str(data)}), RunFolder(run), None)
        for claim, check_run in whole_run.CHECKS.items():
            yield claim, check_run(run)
