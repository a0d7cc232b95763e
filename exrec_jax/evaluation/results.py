"""An evaluation folder: how predictions.jsonl, floors.jsonl and scores.json are made, and how they are read back."""

import contextlib
import dataclasses
import hashlib
import json
import logging
import math
import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from etils import epath

from exrec_jax.data.corpus.format import SCHEMA, Corpus
from exrec_jax.evaluation.judges import PRETRAINED_JUDGES
from exrec_jax.evaluation.metrics.floors import (
    JUDGED_FLOORS,
    SENTENCE_FLOORS,
    floor_answers,
    floor_rows,
    unigram_perplexity,
)
from exrec_jax.evaluation.metrics.inputs import Background, Context, Predictions
from exrec_jax.evaluation.metrics.meaning import JudgedSample, Judges
from exrec_jax.evaluation.metrics.registry import JUDGED, MAIN_METRICS, RANKING, of_kind
from exrec_jax.evaluation.metrics.scorer import Scorecard, measure, score_predictions
from exrec_jax.evaluation.ranking import RankingScores
from exrec_jax.system import storage
from exrec_jax.system.errors import InputError, Unavailable

PREDICTIONS_FILE = "predictions.jsonl"
FLOORS_FILE = "floors.jsonl"
SCORES_FILE = "scores.json"
WORDS = "words"
_SCORES_KEYS = {
    *("scores", "unavailable", "signatures", "protocol", "sees", "rows", "split", "max_words", "vocabulary"),
    *("rating_range", "settings", "corpus_hash", "reviews_hash", "floors"),
}
_ROW_KEYS = {PREDICTIONS_FILE: {"user", "item", "reference", "explanation", "rating"}, FLOORS_FILE: {"biases"}}
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Results:
    """What an evaluation folder holds: scores.json, and the rows of predictions.jsonl and floors.jsonl."""

    result: dict[str, Any]
    rows: list[dict[str, Any]]
    floor_answers: list[dict[str, Any]]


def write_results(folder: epath.Path, rows: list[dict], corpus: Corpus, split: str, **options: Any) -> dict[str, Any]:
    """Writes what `score_rows` gives, and returns scores.json, which appears last and so shows a complete folder."""
    scored = score_rows(rows, corpus, split, **options)
    files = {PREDICTIONS_FILE: _lines(scored.rows), FLOORS_FILE: _lines(scored.floor_answers)}
    storage.write_files(folder, {**files, SCORES_FILE: json.dumps(scored.result, indent=2).encode() + b"\n"})
    return scored.result


def score_rows(
    rows: list[dict],
    corpus: Corpus,
    split: str,
    *,
    sees: Sequence[str],
    protocol: str,
    max_words: int,
    model_scores: Mapping[str, float],
    extras: Sequence[str] = (),
    judges: Judges = PRETRAINED_JUDGES,
    settings: Mapping[str, Any] | None = None,
    vocabulary: str = WORDS,
    rank: Callable[[], RankingScores] | None = None,
) -> Results:
    """Scores a system's answers to a split, and the floors.

    `vocabulary` names the tokens that `text_ppl` counts, where they are not every training word plus `<unk>`;
    tables then mark it as not comparable.
    """
    background = Background(corpus, max_words)
    rows = [{**row, "history": len(background.rows_of_user.get(row["user"], ()))} for row in rows]
    for row in rows:
        if row["predicted_rating"] is not None and not math.isfinite(row["predicted_rating"]):
            row["predicted_rating"] = None
    card, answers, floors = Scorecard(), [], {floor: dict[str, float]() for floor in SENTENCE_FLOORS}
    if rows:
        predictions, embed = Predictions.from_rows(rows), judges.embed_for_relevance
        sample = JudgedSample(predictions, corpus, judges)
        card = score_predictions(predictions, background, protocol=protocol, extras=extras, embed=embed, sample=sample)
        _record_by_row(rows, card)
        answers = floor_answers(background, [row["user"] for row in rows], [row["item"] for row in rows])
        if card.judged:
            with contextlib.suppress(InputError):
                for answer, sentence in zip(answers, sample.central_sentences(), strict=True):
                    answer["central"] = sentence
        context = Context(protocol, background.rating_range, background, embed, sample)
        floors = _score_floors(rows, answers, context, [name for name in extras if name in card.scores])
        floors["unigram"] = {"text_ppl": unigram_perplexity(background, predictions.references)}
        for name, value in model_scores.items():
            cure = Unavailable(f"the model gave {value}; train it with a lower learning rate")
            card.add(name, float(value) if math.isfinite(value) else cure)
    else:
        card.lacks(MAIN_METRICS, f"the {split} split has no rows; prepare the corpus from more reviews")
    ranking = _add_ranking(card, floors, rank) if rank else None
    result = {
        **card.summary(),
        "protocol": protocol,
        "sees": list(sees),
        "rows": len(rows),
        "split": split,
        "max_words": max_words,
        "vocabulary": vocabulary,
        "rating_range": list(background.rating_range),
        "settings": dict(settings or {}),
        "corpus_hash": corpus.digest,
        "reviews_hash": reviews_hash(corpus),
        "floors": floors,
        "ranking": ranking,
    }
    return Results(result, rows, answers)


def _add_ranking(card: Scorecard, floors: dict[str, dict], rank: Callable[[], RankingScores]) -> dict[str, Any] | None:
    """Adds the recommendations' scores and floors, and returns how they were had."""
    try:
        ranking = rank()
    except Unavailable as reason:
        card.lacks(RANKING, str(reason))
        return None
    card.scores |= ranking.scores
    floors |= ranking.floors
    return {"users": ranking.users, "amounts": ranking.config.summary()}


def _record_by_row(rows: Sequence[dict], card: Scorecard) -> None:
    for name, values in card.by_row.items():
        for row, value in zip(rows, values.tolist(), strict=True):
            if math.isfinite(value):
                row[name] = value


def _score_floors(rows: list[dict], answers: list[dict], context: Context, extras: Sequence[str]) -> dict[str, dict]:
    """Returns each floor's scores, and adds to `answers` what the judges made of each."""
    judged = [name for name in extras if name in JUDGED]
    metrics = {floor: of_kind("default") + [name for name in extras if name not in JUDGED] for floor in SENTENCE_FLOORS}
    if judged:
        metrics |= {floor: metrics.get(floor, []) + judged for floor in JUDGED_FLOORS}
    floors = {}
    for floor, names in (metrics | {"biases": ["rmse", "mae"]}).items():
        card = measure(Predictions.from_rows(floor_rows(floor, rows, answers)), context, names)
        floors[floor] = card.scores
        if judged and floor in JUDGED_FLOORS:
            _record_by_row([answer.setdefault("judged", {}).setdefault(floor, {}) for answer in answers], card)
    return floors


def result_beside(predictions: str) -> dict[str, Any]:
    """Returns the scores.json that goes with a run's predictions.jsonl, and nothing for any other file."""
    path = epath.Path(predictions)
    if path.name != PREDICTIONS_FILE:
        return {}
    try:
        result = json.loads((path.parent / SCORES_FILE).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return result if isinstance(result, dict) and "corpus_hash" in result else {}


def reviews_hash(corpus: Corpus) -> str:
    """A hash of the rows of all splits that ignores their order, so that two splits of one set of reviews agree."""
    total = 0
    for table in corpus.splits.values():
        for batch in table.select(SCHEMA.names).to_batches(50_000):
            for row in zip(*batch.to_pydict().values(), strict=True):
                total += int.from_bytes(hashlib.sha256(ascii(row).encode()).digest())
    return f"{total % 2**256:064x}"


def _lines(rows: Iterable[Mapping[str, Any]]) -> bytes:
    return b"".join(json.dumps(row).encode() + b"\n" for row in rows)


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
    """Returns scores.json, or raises an error that says how to make it again."""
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
