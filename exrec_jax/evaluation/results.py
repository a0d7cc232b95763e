"""An evaluation folder: predictions.jsonl, floors.jsonl and scores.json."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from etils import epath

from exrec_jax.corpus.format import SCHEMA, Corpus
from exrec_jax.metrics.background import Background
from exrec_jax.metrics.extras import Embed
from exrec_jax.metrics.floors import SENTENCE_FLOORS, floor_answers, floor_rows, unigram_perplexity
from exrec_jax.metrics.predictions import Predictions
from exrec_jax.metrics.scorer import rating_tallies, score_predictions
from exrec_jax.storage import write_files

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
    embed: Embed | None = None,
    settings: Mapping[str, Any] | None = None,
    vocabulary: str = WORDS,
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
    card = score_predictions(Predictions.from_rows(rows), background, protocol=protocol, extras=extras, embed=embed)
    for name, value in model_scores.items():
        if math.isfinite(value):
            card.scores[name] = float(value)
        else:
            card.lacks(name, f"the model gave {value}; train it with a lower learning rate")
    answers = floor_answers(background, [row["user"] for row in rows], [row["item"] for row in rows])
    floors = {
        floor: score_predictions(
            Predictions.from_rows(floor_rows(floor, rows, answers)),
            background,
            protocol=protocol,
            extras=[name for name in extras if name in card.scores],
            embed=embed,
        ).scores
        for floor in SENTENCE_FLOORS
    }
    ratings = Predictions.from_rows(rows).ratings
    errors = rating_tallies(ratings, [a["biases"] for a in answers], background.rating_range) if ratings else {}
    floors["biases"] = {name: tally.value for name, tally in errors.items()}
    floors["unigram"] = {"text_ppl": unigram_perplexity(background.sentences, [row["reference"] for row in rows])}
    result = {
        "scores": card.scores,
        "protocol": protocol,
        "sees": list(sees),
        "unavailable": card.unavailable,
        "signatures": card.signatures,
        "rows": len(rows),
        "split": split,
        "max_words": max_words,
        "vocabulary": vocabulary,
        "rating_range": list(background.rating_range),
        "settings": dict(settings or {}),
        "corpus_hash": corpus.digest,
        "reviews_hash": reviews_hash(corpus),
        "floors": floors,
    }
    scores = json.dumps(result, indent=2).encode() + b"\n"
    write_files(folder, {PREDICTIONS_FILE: _lines(rows), FLOORS_FILE: _lines(answers), SCORES_FILE: scores})
    return result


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
