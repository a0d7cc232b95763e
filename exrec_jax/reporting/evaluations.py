"""Reads back what a run was scored on and what it wrote."""

import dataclasses
import json
import logging
import os
from typing import Any

from etils import epath

from exrec_jax.errors import InputError
from exrec_jax.evaluation.results import FLOORS_FILE, PREDICTIONS_FILE, SCORES_FILE

_log = logging.getLogger(__name__)
_RESULT_KEYS = {"scores", "protocol", "sees", "rows", "split", "max_words", "corpus_hash", "reviews_hash", "floors"}


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluation:
    """One evaluation folder, with its scores.json as `result` and its run's config.json as `config`."""

    run: epath.Path
    folder: epath.Path
    result: dict[str, Any]
    config: dict[str, Any]
    synthetic: bool

    @property
    def suffix(self) -> str:
        """What tells this from its run's first evaluation."""
        return "" if self.folder.name == "test" else f"/{self.folder.name}"

    @property
    def name(self) -> str:
        return self.run.name + self.suffix

    @property
    def corpus(self) -> str:
        return self.result["corpus_hash"]

    def predictions(self) -> list[dict[str, Any]]:
        return self._rows(PREDICTIONS_FILE)

    def floor_answers(self) -> list[dict[str, Any]]:
        return self._rows(FLOORS_FILE)

    def _rows(self, name: str) -> list[dict[str, Any]]:
        path = self.folder / name
        try:
            rows = [json.loads(line) for line in path.read_bytes().splitlines()]
        except (FileNotFoundError, ValueError) as error:
            raise InputError(f"{path} is missing or damaged. Score again with `exrec evaluate {self.run}`.") from error
        if len(rows) != self.result["rows"]:
            raise InputError(
                f"{path} has {len(rows)} rows, but {self.result['rows']} were scored. "
                f"Score again with `exrec evaluate {self.run}`."
            )
        return rows


def open_evaluation(path: str | os.PathLike[str]) -> Evaluation:
    """Opens RUN/eval/NAME, or for RUN itself RUN/eval/test."""
    # An absolute path gives "." and ".." a name.
    given = epath.Path(path if "://" in os.fspath(path) else os.path.abspath(path))
    if not given.exists():
        raise InputError(f"{path} does not exist. Give a folder that `exrec train` wrote.")
    if not given.is_dir():
        raise InputError(f"{path} is a file. Give the run's folder; to score a file, use `exrec score`.")
    is_evaluation = given.parent.name == "eval" and not (given / "manifest.json").exists()
    run, folder = (given.parent.parent, given) if is_evaluation else (given, given / "eval" / "test")
    if not (run / "manifest.json").exists():
        raise InputError(f"{path} is not a run: it has no manifest.json. Give a folder that `exrec train` wrote.")
    manifest = _read_object(run / "manifest.json")
    status = manifest.get("status")
    if not (folder / SCORES_FILE).exists():
        cure = (
            f"Run `exrec evaluate {run}`" if status == "complete" else "Repeat its `exrec train` command to finish it"
        )
        raise InputError(f"{path} has no scores yet (its status is {status}). {cure}.")
    if status != "complete":
        _log.warning("%s has the status %s, so its scores may be those of an earlier checkpoint.", path, status)
    result = _read_object(folder / SCORES_FILE)
    if missing := _RESULT_KEYS - result.keys():
        raise InputError(
            f"{folder / SCORES_FILE} lacks {', '.join(sorted(missing))}. Score again with `exrec evaluate {run}`."
        )
    return Evaluation(run, folder, result, _read_object(run / "config.json"), bool(manifest.get("synthetic")))


def _read_object(path: epath.Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        content = None
    if not isinstance(content, dict):
        raise InputError(f"{path} is missing or damaged. Restore it from a copy of the run, or leave this run out.")
    return content
