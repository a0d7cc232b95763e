"""Trains `small_grounded` on nine tenths of a file of reviews, and judges its answers for the rest.

    python benchmarks/grounded_quality.py reviews.jsonl.gz FOLDER [--set grounding.writer=NAME]

Rows are held out by a checksum of user and item. It prints the time and memory of training, `answered`, `entailed`, and
`fit` beside its floors and beside the same run's answers for swapped users. For a reader, FOLDER/to_read.jsonl gets
random answers, and FOLDER/reviews/ the reviews of their items. A run that FOLDER already holds is used as it is.
"""

import argparse
import collections
import dataclasses
import itertools
import json
import pathlib
import random
import resource
import subprocess
import sys
import time
import zlib
from typing import Any

import numpy as np

import exrec_jax
from exrec_jax.data.preparing.additions import read_reviews
from exrec_jax.evaluation.judges import PRETRAINED_JUDGES as JUDGES
from exrec_jax.evaluation.metrics import bootstrap, meaning
from exrec_jax.evaluation.metrics.row_stats import mean_of_known
from exrec_jax.text.extraction import extract
from exrec_jax.text.sentences import split_sentences

Row = dict[str, Any]


def train(rows: list[Row], titles: dict[str, str], folder: pathlib.Path, settings: list[str]) -> None:
    with open(folder / "training.jsonl", "w", encoding="utf-8") as file:
        for row in rows:
            known = {name: value for name, value in row.items() if name != "split" and value == value}
            print(json.dumps(known | {"item_title": titles.get(row["item"])}), file=file)
    command = [sys.executable, "-m", "exrec_jax.train", "--config", "small_grounded", "--data", file.name]
    start = time.perf_counter()
    subprocess.run([*command, "--workdir", folder / "run", "--set", "seed=0", *settings], check=True, stdout=sys.stderr)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = f"{time.perf_counter() - start:.0f} s, {used.ru_utime + used.ru_stime:.0f} s of CPU"
    print(f"Training on {len(rows):,} reviews: {seconds}, {used.ru_maxrss / 2**20:.2f} GB")


def judge(explainer: exrec_jax.Explainer, held: list[Row], reviews: dict[str, list[Row]]) -> None:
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
    print(f"{len(held)} rows: answered {np.mean(np.isfinite(entailed)):.3f}, entailed {np.nanmean(entailed):.3f}")
    fits = np.array([meaning.fit(sentences, items, texts, JUDGES.embed_for_fit) for sentences in outputs.values()])
    lines = bootstrap.resample(list(map(mean_of_known, fits[:, np.isfinite(fits).all(0)])), 0)
    for name, line in zip(outputs, lines, strict=True):
        gap = bootstrap.difference(lines[0], line)
        print(f"fit, {name}: {line[0]:.3f}; ours less this {gap.value:+.3f} ({gap.low:+.3f} to {gap.high:+.3f})")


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("--fold", type=int, default=0, help="which tenth to hold out; tune on another than 0")
    parser.add_argument("--rows", type=int, default=600, help="how many held-out rows to judge, drawn at random")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    table, titles = read_reviews(args.source, {})
    held, kept, reviews = [], [], collections.defaultdict(list)
    for row in table.to_pylist():
        (kept if zlib.crc32(f"{row['user']} {row['item']}".encode()) % 10 != args.fold else held).append(row)
    for row in kept:
        reviews[row["item"]].append(row)
    held = [row for row in held if row["user"] and row["text"].strip() and row["item"] in reviews]
    random.Random(args.seed).shuffle(held)
    args.folder.mkdir(parents=True, exist_ok=True)
    if not (args.folder / "run").exists():
        train(kept, titles, args.folder, args.set)
    explainer = exrec_jax.load(args.folder / "run")
    draw_for_a_reader(explainer, held, reviews, args.folder)
    if args.rows:
        judge(explainer, held[: args.rows], reviews)


if __name__ == "__main__":
    main()
