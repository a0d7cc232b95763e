"""Reads an evaluation folder back, and chooses the folder for a new evaluation."""

import contextlib
import json
import logging
import os
import shlex
from collections.abc import Iterator
from typing import Any

from etils import epath

from exrec_jax.evaluation.results import FLOORS_FILE, PREDICTIONS_FILE, SCORES_FILE
from exrec_jax.system import storage
from exrec_jax.system.errors import InputError

_SCORES_KEYS = {"scores", "protocol", "sees", "rows", "split", "max_words", "corpus_hash", "reviews_hash", "floors"}
_ROW_KEYS = {PREDICTIONS_FILE: {"user", "item", "reference", "explanation", "rating"}, FLOORS_FILE: {"biases"}}
_log = logging.getLogger(__name__)


def _damaged(path: epath.Path, cause: str) -> InputError:
    split, _, number = path.parent.name.partition("-")
    command = f"exrec evaluate {shlex.quote(os.fspath(path.parent.parent.parent))}"
    command += " --split validation" * (split == "validation")
    then = ", adding the --set that made this folder, and name the new folder that it prints" * bool(number)
    return InputError(f"{path} {cause}. Score again with `{command}`{then}.")


def _parse(path: epath.Path, keys: set[str], by_line: bool) -> list[dict[str, Any]]:
    try:
        data = path.read_bytes()
        objects = [{**json.loads(text)} for text in (data.splitlines() if by_line else [data])]
    except (FileNotFoundError, ValueError, TypeError) as error:
        raise _damaged(path, "is missing or damaged") from error
    if lacking := {key for each in objects for key in keys - each.keys()}:
        raise _damaged(path, f"lacks {', '.join(sorted(lacking))}")
    return objects


def read_scores(folder: epath.Path) -> dict[str, Any]:
    return _parse(folder / SCORES_FILE, _SCORES_KEYS, by_line=False)[0]


def read_rows(folder: epath.Path, name: str, count: int) -> list[dict[str, Any]]:
    rows = _parse(folder / name, _ROW_KEYS[name], by_line=True)
    if len(rows) != count:
        raise _damaged(folder / name, f"has {len(rows)} rows, but {count} were scored")
    return rows


def whole_scores(folder: epath.Path) -> dict[str, Any] | None:
    """Returns scores.json if all of the folder can be read."""
    try:
        result = read_scores(folder)
        for name in _ROW_KEYS:
            read_rows(folder, name, result["rows"])
    except InputError:
        return None
    return result


@contextlib.contextmanager
def new_folder(evaluations: epath.Path, split: str, mend: bool) -> Iterator[epath.Path]:
    """Reserves the first free one of SPLIT, SPLIT-2, ... With `mend`, a damaged SPLIT is first moved out of the way."""
    first = evaluations / split
    if mend and storage.files_in(first) and whole_scores(first) is None:
        aside = storage.unused(evaluations, f"damaged-{split}")
        _log.warning("Warning: %s is damaged. It is kept as %s, and scored anew.", first, aside.name)
        first.rename(aside)
    elif mend and first.is_dir() and not storage.files_in(first):
        first.rmtree()
    with storage.reporting_failure(evaluations):
        folder = _reserve(evaluations, split)
    try:
        yield folder
    finally:
        if not storage.files_in(folder):
            folder.rmtree(missing_ok=True)


def _reserve(evaluations: epath.Path, split: str) -> epath.Path:
    """Two evaluations at once get a folder each, since only one of them can make it."""
    evaluations.mkdir(exist_ok=True)
    while True:
        with contextlib.suppress(FileExistsError):
            (folder := storage.unused(evaluations, split)).mkdir()
            return folder
