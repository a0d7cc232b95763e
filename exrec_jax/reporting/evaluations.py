"""Reads back what a run was scored on and what it wrote. Another program's file is scored so as to stand for a run."""

import dataclasses
import logging
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath

from exrec_jax.data.corpus.format import Corpus, is_corpus, open_corpus
from exrec_jax.evaluation import results
from exrec_jax.evaluation.matching import match_rows, missing_pairs
from exrec_jax.evaluation.metrics.inputs import DEFAULT_MAX_WORDS
from exrec_jax.evaluation.metrics.registry import EXTRAS
from exrec_jax.evaluation.prediction_files import all_seen, read_answers
from exrec_jax.runs.folder import read_json
from exrec_jax.system.errors import InputError

# What another program saw of the rows that it explains, unless that is declared.
UNKNOWN = ("unknown",)
_TRIAL = "trial-" + "[0-9a-f]" * 8
_ENDINGS = re.compile(r"(?<=.)\.\w+(\.(gz|bz2|xz|zst|zip))?$", re.IGNORECASE)
_SEEDS_AND_SPLITS = re.compile(r"(?<=.)(?:[-_. ](?:seed|split)[-_=]?\d+)+$", re.IGNORECASE)
_WITHOUT_A_RUN = {"split": "test", "protocol": "peter", "max_words": DEFAULT_MAX_WORDS}
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluation:
    """One evaluation folder, with its scores.json as `result` and its run's config.json as `config`.

    `stem` is its run's name, and `suffix` tells it from that run's first evaluation. Another program's file is both
    `run` and `folder`, and has in `scored` what a folder would hold.
    """

    run: epath.Path
    folder: epath.Path
    result: dict[str, Any]
    config: dict[str, Any]
    synthetic: bool
    stem: str
    suffix: str = ""
    scored: results.Results | None = None

    @property
    def name(self) -> str:
        return self.stem + self.suffix

    @property
    def corpus(self) -> str:
        return self.result["corpus_hash"]

    def predictions(self) -> list[dict[str, Any]]:
        return self.scored.rows if self.scored else self._read(results.PREDICTIONS_FILE)

    def floor_answers(self) -> list[dict[str, Any]]:
        return self.scored.floor_answers if self.scored else self._read(results.FLOORS_FILE)

    def _read(self, name: str) -> list[dict[str, Any]]:
        return results.read_rows(self.folder, name, self.result["rows"])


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
        if not (folder / results.SCORES_FILE).exists():
            raise InputError(f"{path} has no scores yet (its status is {status}). Repeat its `exrec train` command.")
        _log.warning("%s has the status %s, so its scores may be those of an earlier checkpoint.", path, status)
    config, result = read_json(run / "config.json"), results.read_scores(folder)
    suffix = "" if folder.name == "test" else f"/{folder.name}"
    # A search scores only its winner on the test split.
    stem = f"{config['name']}-tuned" if run.match(_TRIAL) and result["split"] == "test" else run.name
    return Evaluation(run, folder, result, config, bool(manifest.get("synthetic")), stem, suffix)


def open_evaluations(path: str) -> list[Evaluation]:
    """The folder of a search stands for its winner, and for any earlier one."""
    winners = sorted(absolute(path).glob(f"{_TRIAL}/eval/test"))
    return [open_evaluation(each) for each in winners or [path]]


def score_files(
    paths: Sequence[str], runs: Sequence[Evaluation], corpus: str | None, metrics: Sequence[str]
) -> list[Evaluation]:
    """Of the slow metrics, only those among `metrics` are computed."""
    if not paths:
        return []
    files = {path: read_answers(path) for path in paths}
    needed_for = f"{paths[0]} is scored on a corpus's held-out rows"
    corpora = [open_corpus(corpus)] if corpus is not None else list(corpora_of(runs, None, needed_for).values())
    like, extras = runs[0].result if runs else _WITHOUT_A_RUN, [name for name in metrics if name in EXTRAS]
    return [_score(path, rows, corpora, like, extras) for path, rows in files.items()]


def corpora_of(runs: Sequence[Evaluation], corpus: str | None, needed_for: str) -> dict[str, Corpus]:
    """Returns one for each way in which the runs split the reviews, by its hash: `corpus`, or a run's own copy."""
    found = {each.digest: each for each in ([] if corpus is None else [open_corpus(corpus)])}
    for each in runs:
        if each.corpus not in found and not each.scored and is_corpus(each.run / "corpus"):
            own = open_corpus(each.run / "corpus")
            found[own.digest] = own
    if not runs or any(each.corpus not in found for each in runs):
        raise InputError(
            f"{needed_for}, and no run here has that corpus in its corpus/ folder. "
            "Name such a run too, or use `exrec compare` with --corpus."
        )
    return {each.corpus: found[each.corpus] for each in runs}


def _score(
    path: str, given: list[dict[str, Any]], corpora: Sequence[Corpus], like: Mapping[str, Any], extras: Sequence[str]
) -> Evaluation:
    split, max_words, file = like["split"], like["max_words"], absolute(path)
    corpus = min(corpora, key=lambda each: len(missing_pairs(given, each.splits[split])))
    rows = match_rows(path, given, corpus, split, max_words)
    declared = all_seen([results.result_beside(path).get("sees"), *(row.get("sees") for row in given)])
    sees = UNKNOWN if declared is None else declared
    scored = results.score_rows(
        rows, corpus, split, sees=sees, protocol=like["protocol"], max_words=max_words, model_scores={}, extras=extras
    )
    # A file has no settings, so its name alone says which system and which repetition it is.
    stem = _ENDINGS.sub("", file.name)
    config = {"file": _SEEDS_AND_SPLITS.sub("", stem), "seed": stem}
    return Evaluation(file, file, scored.result, config, bool(corpus.info.get("synthetic")), stem, scored=scored)
