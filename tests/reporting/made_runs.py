"""Run folders written without training."""

import json
import random

from etils import epath

from exrec_jax.data.corpus.format import write_corpus
from exrec_jax.evaluation.results import write_results
from exrec_jax.text.words import cut
from tests.evaluation.metrics.corpora import hotel_corpus


def prediction_rows(corpus, *, skill=0.5, seed=0, max_words=15):
    """The output is the reference, and the rating is right, in a share `skill` of the rows."""
    draw = random.Random(seed)
    rows = []
    for row in corpus.splits["test"].to_pylist():
        reference, right = cut(row["text"], max_words), draw.random() < skill
        rows.append(
            {
                **{key: row[key] for key in ("user", "item", "rating", "feature")},
                "reference": reference,
                "explanation": reference if right else "a nice stay",
                "predicted_rating": row["rating"] if right else 3.0,
            }
        )
    return rows


def with_ranking(run, ndcg, *, alone=False):
    """Gives a run scores of recommendations. `alone` takes all its others away, as if it had no review texts."""
    folder = run / "eval" / "test"
    result = json.loads((folder / "scores.json").read_text())
    if alone:
        result |= {"rows": 0, "scores": {}, "floors": {}}
        for name in ("predictions.jsonl", "floors.jsonl"):
            (folder / name).write_text("")
    result["scores"] |= {"ndcg10": ndcg, "recall10": 0.5, "coverage": 0.5}
    result["floors"] |= {"popularity": {"ndcg10": 0.01}, "ease": {"ndcg10": 0.02}}
    (folder / "scores.json").write_text(json.dumps(result | {"ranking": {"users": 17}}))
    return run


def make_run(run, *, skill=0.5, seed=0, split_index=1, corpus=None, rows=None, evaluation="test", **options):
    corpus = corpus or hotel_corpus(split_index=split_index)
    options = {"sees": [], "protocol": "peter", "max_words": 15, "model_scores": {"text_ppl": 5.0 + seed}} | options
    options["settings"] = {"best_step": 10 * seed, **options.get("settings", {})}
    rows = rows or prediction_rows(corpus, skill=skill, seed=seed, max_words=options["max_words"])
    write_results(epath.Path(run) / "eval" / evaluation, rows, corpus, "test", **options)
    write_corpus(corpus, run / "corpus")
    config = {"name": "made", "seed": seed, "model": {"skill": skill}, "data": {"split_index": split_index}}
    (run / "config.json").write_text(json.dumps(config))
    (run / "manifest.json").write_text(json.dumps({"format_version": 1, "status": "complete"}))
    log = [
        {"step": step, "stage": 0, "epoch": step // 10, "split": split, "loss": 3 / step**0.5 + gap, "text": 2 / step}
        for step in range(10, 60, 10)
        for split, gap in (("train", 0), ("validation", 0.2))
    ]
    (run / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in log))
    return run
