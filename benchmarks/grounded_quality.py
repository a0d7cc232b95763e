"""Trains `small_grounded` on nine tenths of a file of reviews, and judges its answers for the rest.

    python -m benchmarks grounded_quality reviews.jsonl.gz FOLDER [--set grounding.writer=NAME]

Rows are held out by a checksum of user and item. It gives the time and memory of training, `answered`, and `match`: the
share of an answer's words, weighted by IDF, that the user's held-out review has too. Unless `--rows` is 0, pretrained
judges give `entailed`, and `fit` beside its floors. For a reader, FOLDER/to_read.jsonl gets random answers, and
FOLDER/reviews/ the reviews of their items. A run that FOLDER already holds is used as it is.
"""

import argparse
import collections
import dataclasses
import itertools
import json
import math
import pathlib
import random
from typing import Any

import numpy as np

import exrec_jax
from benchmarks.measuring import add_subset_flags, exrec, fold_of, subset
from exrec_jax.data.preparing.preparation import read_reviews
from exrec_jax.evaluation.judges import PRETRAINED_JUDGES as JUDGES
from exrec_jax.evaluation.metrics import bootstrap, meaning
from exrec_jax.evaluation.metrics.bootstrap import mean_of_known
from exrec_jax.text.cleaning import tokenise
from exrec_jax.text.extraction import extract
from exrec_jax.text.sentences import split_sentences

Row = dict[str, Any]


def train(rows: list[Row], titles: dict[str, str], folder: pathlib.Path, settings: list[str]) -> dict[str, float]:
    with open(folder / "training.jsonl", "w", encoding="utf-8") as file:
        for row in rows:
            known = {name: value for name, value in row.items() if name not in ("split", "address") and value == value}
            print(json.dumps(known | {"item_title": titles.get(row["item"])}), file=file)
    flags = ["--config", "small_grounded", "--data", file.name, "--workdir", folder / "run"]
    return {"reviews": len(rows)} | exrec("train", *flags, "--set", "seed=0", *settings)


def judge(explainer: exrec_jax.Explainer, held: list[Row], reviews: dict[str, list[Row]]) -> dict[str, Any]:
    users, items, texts = ([row[name] for row in held] for name in ("user", "item", "text"))
    pools = {item: [s for row in reviews[item] for s in split_sentences(row["text"])] for item in set(items)}
    central, dice = meaning.central_sentences(pools, JUDGES.embed_for_search), random.Random(0)
    outputs = {
        "ours": [answer.display for answer in explainer.explain_batch(zip(users, items, strict=True))],
        "swapped users": [a.display for a in explainer.explain_batch(zip(users[1:] + users[:1], items, strict=True))],
        "most central sentence": [central.get(item, "") for item in items],
        "random sentence": [dice.choice(pools[item] or [""]) for item in items],
    }
    entailed = meaning.entailed(outputs["ours"], items, pools, JUDGES.embed_for_search, JUDGES.entail)
    fits = np.array([meaning.fit(sentences, items, texts, JUDGES.embed_for_fit) for sentences in outputs.values()])
    lines = bootstrap.resample(list(map(mean_of_known, fits[:, np.isfinite(fits).all(0)])), 0)
    fit = {}
    for name, line in zip(outputs, lines, strict=True):
        gap = bootstrap.difference(lines[0], line)
        fit[name] = {"value": line[0], "ours_less_this": gap.value, "interval": [gap.low, gap.high]}
    return {"rows": len(held), "entailed": np.nanmean(entailed), "fit": fit}


def match(explainer: exrec_jax.Explainer, held: list[Row], kept: list[Row]) -> dict[str, Any]:
    """For the rows whose user has three other reviews. Words in a quarter of all reviews are left out."""

    def words(text: str) -> set[str]:
        return set(filter(str.isalpha, tokenise(text)))

    holding = collections.Counter(word for row in kept for word in words(row["text"]))
    weights = {word: math.log(len(kept) / count) for word, count in holding.items() if 4 * count < len(kept)}
    written = collections.Counter(row["user"] for row in kept)
    held = [row for row in held if written[row["user"]] >= 3]
    users, shares = [row["user"] for row in held], []
    for own, other, row in zip(users, users[1:] + users[:1], held, strict=True):
        said = [words(explainer.explain(user, row["item"]).display) & weights.keys() for user in (own, other)]
        if all(said):
            wrote = words(row["text"])
            shares.append([sum(map(weights.__getitem__, s & wrote)) / sum(map(weights.__getitem__, s)) for s in said])
    if not shares:
        return {"rows": 0}
    own, swapped = np.transpose(shares)
    error = np.std(own - swapped) / math.sqrt(len(own))
    return {"rows": len(own), "own": own.mean(), "swapped": swapped.mean(), "error_of_difference": error}


def draw_for_a_reader(
    explainer: exrec_jax.Explainer, held: list[Row], reviews: dict[str, list[Row]], folder: pathlib.Path
) -> None:
    """60 answers to a plain request, then 30 requests with the lowest rating and 30 with a keyword, declined or not.

    Two keywords in three are a feature of the row's own held-out review, and the third is another row's.
    """
    lowest = min(row["rating"] for rows in reviews.values() for row in rows)
    featured = [(row, clauses[0].feature) for row in held[90:] if (clauses := extract(row["text"]))][:60]
    answered = (row for row in reversed(held) if explainer.explain(row["user"], row["item"]).display)
    cases = [(row, {}) for row in itertools.islice(answered, 60)] + [(row, {"rating": lowest}) for row in held[60:90]]
    borrowed = [feature for _, feature in featured[30:]]
    for n, (row, own) in enumerate(featured[:30]):
        cases.append((row, {"keywords": [borrowed.pop() if n % 3 == 2 and borrowed else own]}))
    (folder / "reviews").mkdir(exist_ok=True)
    with open(folder / "to_read.jsonl", "w", encoding="utf-8") as file:
        for number, (row, asked) in enumerate(cases, 1):
            answer = dataclasses.asdict(explainer.explain(row["user"], row["item"], **asked))
            shown = {name: answer[name] for name in ("title", "display", "declined", "quote", "evidence", "caveat")}
            print(json.dumps({"case": number, "asked": asked, **shown}, ensure_ascii=False), file=file)
            others = (
                f"{r['rating']:g}\t{' '.join(r['text'].split())}"
                for r in reviews[row["item"]]
                if r["user"] != row["user"]
            )
            (folder / "reviews" / f"{number}.txt").write_text("\n".join(others), encoding="utf-8")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source")
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("--fold", type=int, default=0, help="which tenth to hold out; tune on another than 0")
    parser.add_argument("--rows", type=int, default=600, help="how many held-out rows to judge, drawn at random")
    add_subset_flags(parser)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    (table, titles), folder = read_reviews(arguments.source, {}), arguments.folder
    held, kept, reviews = [], [], collections.defaultdict(list)
    for row in subset(table.to_pylist(), arguments):
        (held if fold_of(row["user"], row["item"]) == arguments.fold else kept).append(row)
    for row in kept:
        reviews[row["item"]].append(row)
    held = [row for row in held if row["user"] and row["text"].strip() and row["item"] in reviews]
    random.Random(arguments.seed).shuffle(held)
    folder.mkdir(parents=True, exist_ok=True)
    figures = {} if (folder / "run").exists() else {"training": train(kept, titles, folder, arguments.set)}
    explainer = exrec_jax.load(folder / "run")
    answers = explainer.explain_batch((row["user"], row["item"]) for row in held)
    figures |= {"answered": np.mean([not answer.declined for answer in answers]), "match": match(explainer, held, kept)}
    draw_for_a_reader(explainer, held, reviews, folder)
    return figures | (judge(explainer, held[: arguments.rows], reviews) if arguments.rows else {})
