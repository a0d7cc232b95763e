"""Scores other programs' files as the runs beside them were scored, so that each can stand for a run."""

import dataclasses
import re
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath

from exrec_jax.data.corpus.format import Corpus, is_corpus, open_corpus
from exrec_jax.evaluation.folders import read_rows
from exrec_jax.evaluation.metrics.background import DEFAULT_MAX_WORDS
from exrec_jax.evaluation.metrics.matching import match_rows, missing_pairs
from exrec_jax.evaluation.metrics.names import EXTRAS
from exrec_jax.evaluation.metrics.prediction_files import read_answers
from exrec_jax.evaluation.results import FLOORS_FILE, PREDICTIONS_FILE, result_beside, write_results
from exrec_jax.reporting.evaluations import UNKNOWN, Evaluation, absolute
from exrec_jax.system.errors import InputError

_ENDINGS = re.compile(r"(?<=.)\.\w+(\.(gz|bz2|xz|zst|zip))?$", re.IGNORECASE)
_SEEDS_AND_SPLITS = re.compile(r"(?<=.)(?:[-_. ](?:seed|split)[-_=]?\d+)+$", re.IGNORECASE)
_WITHOUT_A_RUN = {"split": "test", "protocol": "peter", "max_words": DEFAULT_MAX_WORDS}


@dataclasses.dataclass(frozen=True, eq=False)
class ScoredFile(Evaluation):
    """An evaluation that lies in no folder. `run` and `folder` are both the file."""

    rows: list[dict[str, Any]]
    answers: list[dict[str, Any]]

    @property
    def stem(self) -> str:
        return _ENDINGS.sub("", self.run.name)

    @property
    def suffix(self) -> str:
        return ""

    def predictions(self) -> list[dict[str, Any]]:
        return self.rows

    def floor_answers(self) -> list[dict[str, Any]]:
        return self.answers


def score_files(
    paths: Sequence[str], runs: Sequence[Evaluation], corpus: str | None, metrics: Sequence[str]
) -> list[ScoredFile]:
    """Of the slow metrics, only those among `metrics` are computed."""
    if not paths:
        return []
    files = {path: read_answers(path) for path in paths}
    corpora = [open_corpus(corpus)] if corpus is not None else _corpora_of(runs, paths[0])
    like, extras = runs[0].result if runs else _WITHOUT_A_RUN, [name for name in metrics if name in EXTRAS]
    return [_score(path, rows, corpora, like, extras) for path, rows in files.items()]


def _corpora_of(runs: Sequence[Evaluation], file: str) -> list[Corpus]:
    """One for each way in which the runs split the reviews."""
    found: dict[str, Corpus] = {}
    for each in runs:
        if each.corpus not in found and is_corpus(each.run / "corpus"):
            corpus = open_corpus(each.run / "corpus")
            found[corpus.digest] = corpus
    if not runs or any(each.corpus not in found for each in runs):
        raise InputError(
            f"{file} is scored on a corpus's held-out rows, and no run here has that corpus in its corpus/ folder. "
            "Name such a run too, or use `exrec compare` with --corpus."
        )
    return [found[digest] for digest in dict.fromkeys(each.corpus for each in runs)]


def _score(
    path: str, given: list[dict[str, Any]], corpora: Sequence[Corpus], like: Mapping[str, Any], extras: Sequence[str]
) -> ScoredFile:
    split, max_words, file = like["split"], like["max_words"], absolute(path)
    corpus = min(corpora, key=lambda each: len(missing_pairs(given, each.splits[split])))
    rows = match_rows(path, given, corpus, split, max_words)
    with tempfile.TemporaryDirectory() as scratch:
        folder = epath.Path(scratch)
        result = write_results(
            *(folder, rows, corpus, split),
            sees=result_beside(path).get("sees", UNKNOWN),
            protocol=like["protocol"],
            max_words=max_words,
            model_scores={},
            extras=extras,
        )
        rows, answers = (read_rows(folder, name, len(rows)) for name in (PREDICTIONS_FILE, FLOORS_FILE))
    # A file has no settings, so its name alone says which system and which repetition it is.
    stem = _ENDINGS.sub("", file.name)
    config = {"file": _SEEDS_AND_SPLITS.sub("", stem), "seed": stem}
    return ScoredFile(file, file, result, config, bool(corpus.info.get("synthetic")), rows, answers)
