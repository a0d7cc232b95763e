"""Reads back what a run was scored on and what it wrote."""

import dataclasses
import logging
import os
from typing import Any

from etils import epath

from exrec_jax.evaluation.folders import read_rows, read_scores
from exrec_jax.evaluation.results import FLOORS_FILE, PREDICTIONS_FILE, SCORES_FILE
from exrec_jax.runs.folder import read_json
from exrec_jax.system.errors import InputError

# What another program saw of the rows that it explains.
UNKNOWN = ("unknown",)
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluation:
    """One evaluation folder, with its scores.json as `result` and its run's config.json as `config`."""

    run: epath.Path
    folder: epath.Path
    result: dict[str, Any]
    config: dict[str, Any]
    synthetic: bool

    @property
    def stem(self) -> str:
        return self.run.name

    @property
    def suffix(self) -> str:
        """What tells this from its run's first evaluation."""
        return "" if self.folder.name == "test" else f"/{self.folder.name}"

    @property
    def name(self) -> str:
        return self.stem + self.suffix

    @property
    def corpus(self) -> str:
        return self.result["corpus_hash"]

    def predictions(self) -> list[dict[str, Any]]:
        return read_rows(self.folder, PREDICTIONS_FILE, self.result["rows"])

    def floor_answers(self) -> list[dict[str, Any]]:
        return read_rows(self.folder, FLOORS_FILE, self.result["rows"])


def absolute(path: str | os.PathLike[str]) -> epath.Path:
    """This gives "." and ".." a name."""
    return epath.Path(path if "://" in os.fspath(path) else os.path.abspath(path))


def open_evaluation(path: str | os.PathLike[str]) -> Evaluation:
    """Opens RUN/eval/NAME, or for RUN itself RUN/eval/test."""
    given = absolute(path)
    if not given.exists():
        raise InputError(f"{path} does not exist. Give a folder that `exrec train` wrote.")
    is_evaluation = given.parent.name == "eval" and not (given / "manifest.json").exists()
    run, folder = (given.parent.parent, given) if is_evaluation else (given, given / "eval" / "test")
    if not (run / "manifest.json").exists():
        raise InputError(f"{path} is not a run: it has no manifest.json. Give a folder that `exrec train` wrote.")
    manifest = read_json(run / "manifest.json")
    status = manifest.get("status")
    if status != "complete":
        if not (folder / SCORES_FILE).exists():
            raise InputError(f"{path} has no scores yet (its status is {status}). Repeat its `exrec train` command.")
        _log.warning("%s has the status %s, so its scores may be those of an earlier checkpoint.", path, status)
    config = read_json(run / "config.json")
    return Evaluation(run, folder, read_scores(folder), config, bool(manifest.get("synthetic")))
