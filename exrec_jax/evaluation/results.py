"""An evaluation folder: predictions.jsonl, floors.jsonl and scores.json."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from etils import epath

from exrec_jax.data.corpus.format import SCHEMA, Corpus
from exrec_jax.evaluation.judges import PRETRAINED_JUDGES
from exrec_jax.evaluation.metrics.background import Background
from exrec_jax.evaluation.metrics.floors import (
    JUDGED_FLOORS,
    SENTENCE_FLOORS,
    floor_answers,
    floor_rows,
    unigram_perplexity,
)
from exrec_jax.evaluation.metrics.judged_sample import JudgedSample
from exrec_jax.evaluation.metrics.judges import Judges
from exrec_jax.evaluation.metrics.names import JUDGED, MAIN_METRICS, RANKING
from exrec_jax.evaluation.metrics.predictions import Predictions
from exrec_jax.evaluation.metrics.scorer import Scorecard, add_judged_metric, rating_stats, score_predictions
from exrec_jax.evaluation.ranking import RankingScores
from exrec_jax.system.errors import Unavailable
from exrec_jax.system.storage import write_files

PREDICTIONS_FILE = "predictions.jsonl"
FLOORS_FILE = "floors.jsonl"
SCORES_FILE = "scores.json"
WORDS = "words"


def write_results(
    folder: epath.Path,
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
) -> dict:
    """Scores `rows` and the floors, writes the folder, and returns what scores.json holds.

    `vocabulary` names the tokens that `text_ppl` counts, where they are not every training word plus `<unk>`;
    tables then mark it as not comparable. scores.json appears last and whole, so it shows that a folder is complete.
    """
    background = Background(corpus, max_words)
    rows = [{**row, "history": len(background.rows_of_user.get(row["user"], ()))} for row in rows]
    for row in rows:
        if row["predicted_rating"] is not None and not math.isfinite(row["predicted_rating"]):
            row["predicted_rating"] = None
    card, answers, floors = Scorecard(), [], {floor: dict[str, float]() for floor in SENTENCE_FLOORS}
    if rows:
        predictions = Predictions.from_rows(rows)
        sample = JudgedSample(predictions, corpus, judges)
        score = functools.partial(
            score_predictions, background=background, protocol=protocol, embed=judges.embed_for_relevance
        )
        card = score(predictions, extras=extras, sample=sample)
        _record_by_row(rows, card)
        answers = floor_answers(background, [row["user"] for row in rows], [row["item"] for row in rows])
        others = [name for name in extras if name in card.scores and name not in JUDGED]
        for floor in SENTENCE_FLOORS:
            floors[floor] = score(Predictions.from_rows(floor_rows(floor, rows, answers)), extras=others).scores
        if card.judged:
            _judge_floors(floors, answers, sample, list(card.judged))
        floors |= _floors_without_sentences(predictions, answers, background)
    else:
        card.lacks(" ".join(MAIN_METRICS), f"the {split} split has no rows; prepare the corpus from more reviews")
    for name, value in model_scores.items() if rows else ():
        if math.isfinite(value):
            card.scores[name] = float(value)
        else:
            card.lacks(name, f"the model gave {value}; train it with a lower learning rate")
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
    scores = json.dumps(result, indent=2).encode() + b"\n"
    write_files(folder, {PREDICTIONS_FILE: _lines(rows), FLOORS_FILE: _lines(answers), SCORES_FILE: scores})
    return result


def _add_ranking(card: Scorecard, floors: dict[str, dict], rank: Callable[[], RankingScores]) -> dict[str, Any] | None:
    """Adds the recommendations' scores and floors, and returns how they were had."""
    try:
        ranking = rank()
    except Unavailable as reason:
        card.lacks(" ".join(RANKING), str(reason))
        return None
    card.scores |= ranking.scores
    floors |= ranking.floors
    return {"users": ranking.users, "amounts": dataclasses.asdict(ranking.amounts)}


def _record_by_row(rows: Sequence[dict], card: Scorecard) -> None:
    for name, values in card.by_row.items():
        for row, value in zip(rows, values.tolist(), strict=True):
            if math.isfinite(value):
                row[name] = value


def _judge_floors(floors: dict[str, dict], answers: Sequence[dict], sample: JudgedSample, names: Sequence[str]) -> None:
    """Adds the judged scores to `floors`, and the central sentences and each row's values to `answers`."""
    with contextlib.suppress(Unavailable):
        for answer, sentence in zip(answers, sample.central_sentences(), strict=True):
            answer["central"] = sentence
    for floor in JUDGED_FLOORS:
        card = Scorecard()
        for name in names:
            with contextlib.suppress(Unavailable):
                add_judged_metric(card, name, [answer.get(floor, "") for answer in answers], sample)
        _record_by_row([answer.setdefault("judged", {}).setdefault(floor, {}) for answer in answers], card)
        floors[floor] = floors.get(floor, {}) | card.scores


def _floors_without_sentences(
    predictions: Predictions, answers: Sequence[dict], background: Background
) -> dict[str, dict[str, float]]:
    ratings, biases = predictions.ratings, [answer["biases"] for answer in answers]
    errors = rating_stats(ratings, biases, background.rating_range) if ratings else {}
    return {
        "biases": {name: metric.value for name, metric in errors.items()},
        "unigram": {"text_ppl": unigram_perplexity(background.sentences, predictions.references)},
    }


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
