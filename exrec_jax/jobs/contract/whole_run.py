"""Checks of a short run. Each returns what is wrong, or None."""

import json
import os
import pathlib
import shutil
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from exrec_jax.recommender.explainer import load
from exrec_jax.runs.checkpoints import stored_steps
from exrec_jax.runs.folder import RunFolder

_CONFIG_FILE = "import json, pathlib\ndef get_config(): return json.loads(pathlib.Path({!r}).read_bytes())\n"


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


CHECKS: dict[str, Callable[[pathlib.Path], str | None]] = {
    "a loaded run answers as it was scored": answers_as_scored,
    "resuming on four devices equals not stopping on one": resumes_on_four_devices,
}
