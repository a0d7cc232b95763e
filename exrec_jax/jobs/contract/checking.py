"""The whole of `check`: a config's model, trained briefly on a few made-up reviews, and each check's verdict."""

import json
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np

from exrec_jax.config import loading
from exrec_jax.config.schema import NetworkConfig
from exrec_jax.data.corpus.format import write_corpus
from exrec_jax.data.corpus.sample import ten_guests
from exrec_jax.jobs.contract import one_batch
from exrec_jax.jobs.training import train
from exrec_jax.nn import sharding
from exrec_jax.recommender.explainer import load
from exrec_jax.runs.checkpoints import stored_steps
from exrec_jax.runs.folder import RunFolder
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
_CONFIG_FILE = "import json, pathlib\ndef get_config(): return json.loads(pathlib.Path({!r}).read_bytes())\n"


def _config(source: str, settings: Mapping[str, Any]) -> NetworkConfig:
    """Keeps the model's settings. The others suit a real corpus and hours of training."""
    given = loading.load_config(source, settings).network
    if given is None:
        raise InputError("The grounded model has no network to check. Name the config of a model that has one.")
    if fixed := [key for key in settings if not key.startswith(_MAY_BE_SET)]:
        raise InputError(f"The checks fix {', '.join(fixed)}. Set only model.*, train.learning_rate and seed.")
    model = {key: value for key, value in loading.keys_of(given).items() if key.startswith("model.")}
    persona = {"persona.encoder": LEXICAL, "persona.sentences": 2} if given.persona else {}
    # Checks that ask for an answer have only a row's feature to give it.
    keywords = {"eval.keywords": "none"} if len(given.model.keyword_columns) > 1 else {}
    return cast(NetworkConfig, loading.build(_SETTINGS | model | persona | keywords | dict(settings)))


def _predictions(run: pathlib.Path) -> list[dict[str, Any]]:
    return list(map(json.loads, (run / "eval/test/predictions.jsonl").read_bytes().splitlines()))


def _perplexity(run: pathlib.Path) -> float:
    return json.loads((run / "eval/test/scores.json").read_bytes())["scores"]["text_ppl"]


def answers_as_scored(run: pathlib.Path) -> str | None:
    row, columns = _predictions(run)[0], RunFolder(run).config().given_keywords
    answer = load(run).explain(row["user"], row["item"], keywords=[row["feature"]] if columns else None)
    if answer.text != row["explanation"]:
        return f"Alone, a pair got {answer.text!r}, and in its batch {row['explanation']!r}."
    if answer.predicted_rating is not None and abs(answer.predicted_rating - row["predicted_rating"]) > 1e-3:
        return f"Alone, a pair was rated {answer.predicted_rating:.4f}, and in its batch {row['predicted_rating']:.4f}."
    return None


def resumes_on_four_devices(run: pathlib.Path) -> str | None:
    """A new process takes the last steps again, so randomness that is not drawn from the key shows too."""
    copy, config = run.with_name("resumed"), run.with_name("settings.py")
    shutil.copytree(run, copy, ignore=shutil.ignore_patterns("eval"))
    shutil.rmtree(copy / "checkpoints" / str(stored_steps(RunFolder(copy).checkpoints)[0]))
    config.write_text(_CONFIG_FILE.format(str(run / "config.json")), encoding="utf-8")
    command = [sys.executable, "-m", "exrec_jax.train", f"--config={config}", f"--workdir={copy}"]
    variables = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    ended = subprocess.run([*command, "--set=sharding.mode=fsdp"], env=variables, capture_output=True, errors="replace")
    if ended.returncode:
        return "\n        ".join([f"Training ended with status {ended.returncode}:", *ended.stderr.splitlines()[-20:]])
    one, four = _perplexity(run), _perplexity(copy)
    if np.isclose(one, four, 1e-3):
        return None
    return (
        f"The perplexity is {one:.6g} undisturbed and {four:.6g} resumed. Draw all randomness from `key`, and keep "
        'all that changes in parameters or in the collection "state".'
    )


def check_model(source: str, settings: Mapping[str, Any]) -> Iterator[tuple[str, str | None]]:
    """Yields each claim of the contract, with how the model breaks it or with None."""
    config, corpus = _config(source, settings), ten_guests()
    sharding.start_jax()
    model = one_batch.Overfitted(Trainer(config, corpus))
    for claim, check in one_batch.CHECKS.items():
        yield claim, check(model)
    with tempfile.TemporaryDirectory() as scratch:
        data, run = pathlib.Path(scratch, "corpus"), pathlib.Path(scratch, "run")
        write_corpus(corpus, data)
        train(loading.changed(config, {"data.path": str(data)}), RunFolder(run), None)
        yield "a loaded run answers as it was scored", answers_as_scored(run)
        yield "resuming on four devices equals not stopping on one", resumes_on_four_devices(run)
