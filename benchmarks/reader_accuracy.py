"""Scores the review reader on its own held-out sentences, or on M-ABSA (Wu et al., 2025), which people labelled.

    python -m benchmarks reader_accuracy
    python -m benchmarks reader_accuracy m-absa.jsonl.gz --lines even --errors

A text of M-ABSA is cut into sentences, as a review is, and holds praise or a complaint if any of them does. The lines
of each domain and language are numbered from 0. Develop on the even ones, and keep the odd ones for the final figures.
"""

import argparse
import collections
import json
import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from xopen import xopen

from exrec_jax.components.claims.reader import BASE, SCORES, WEIGHTS, Reader
from exrec_jax.nn.pretrained.encoders import load_embedder
from exrec_jax.text.sentences import split_sentences
from reader.labelled import read_labelled

STANCES = ("praise", "complaint")


def precision_and_recall(found: Any, true: Any) -> dict[str, float]:
    right = np.logical_and(found, true).sum()
    return {"precision": right / max(np.sum(found), 1), "recall": right / max(np.sum(true), 1), "true": np.sum(true)}


def print_errors(name: str, texts: Sequence[str], scores: np.ndarray, true: np.ndarray) -> None:
    for row in np.flatnonzero((scores >= 0.5) != true):
        print(f"{'missed' if true[row] else 'false'} {name} {scores[row]:.2f}: {texts[row]}")


def on_held_out(reader: Reader, show_errors: bool) -> dict[str, Any]:
    """The labels are a model's. An aspect is found if a span overlaps it, and the stance is scored on those found."""
    sentences = [sentence for sentence in read_labelled() if sentence.held_out]
    texts = [sentence.text for sentence in sentences]
    read, figures = reader.read(texts), dict[str, Any](sentences=len(texts))
    for name in SCORES:
        true = np.array([sentence.scores[name] for sentence in sentences])
        if name == "reason":
            figures[name] = {"correlation": np.corrcoef(true, read.reason)[0, 1]}
            continue
        figures[name] = precision_and_recall(getattr(read, name) >= 0.5, true)
        if show_errors:
            print_errors(name, texts, getattr(read, name), true)
    matches = [
        (row, (opinion["sentence"], start), (opinion["praise"] >= 0.5, opinion["complaint"] >= 0.5), sign)
        for row, opinion in enumerate(read.opinions.to_pylist())
        for start, end, sign in sentences[opinion["sentence"]].aspects
        if start < opinion["end"] and opinion["start"] < end
    ]
    figures["aspects"] = {
        "precision": len({row for row, *_ in matches}) / len(read.opinions),
        "recall": len({aspect for _, aspect, *_ in matches}) / sum(len(sentence.aspects) for sentence in sentences),
        "right_stance": np.mean([found == (sign == "+", sign == "-") for *_, found, sign in matches]),
    }
    return figures | {"cosine_to_pretrained_vectors": (read.vectors * load_embedder(BASE)(texts)).sum(1).mean()}


def on_m_absa(reader: Reader, path: pathlib.Path, first: int, languages: list[str], errors: bool) -> dict[str, Any]:
    sets = collections.defaultdict(list)
    with xopen(path, encoding="utf-8") as lines:
        for record in map(json.loads, lines):
            sets[record["language"], record["domain"]].append(record)
    figures: dict[str, Any] = {}
    for language in languages:
        records = [record for key, members in sets.items() if key[0] == language for record in members[first::2]]
        texts, domains = [record["text"] for record in records], np.array([record["domain"] for record in records])
        pairs = [(row, sentence) for row, text in enumerate(texts) for sentence in split_sentences(text)]
        read = reader.read([sentence for _, sentence in pairs])
        for stance in STANCES:
            true = np.array([any(one["stance"] == stance for one in record["opinions"]) for record in records])
            scores = np.zeros(len(records))
            np.maximum.at(scores, [row for row, _ in pairs], getattr(read, stance))
            parts = {"all": np.ones(len(records), bool)} | {str(name): domains == name for name in np.unique(domains)}
            figures[f"{language} {stance}"] = {
                name: precision_and_recall(scores[rows] >= 0.5, true[rows]) for name, rows in parts.items()
            }
            if errors:
                print_errors(stance, texts, scores, true)
    return figures


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("m_absa", nargs="?", type=pathlib.Path, help="lines of domain, language, text and opinions")
    parser.add_argument("--lines", choices=["even", "odd"], default="even")
    parser.add_argument("--languages", nargs="+", default=["en", "de", "zh"])
    parser.add_argument("--weights", type=pathlib.Path, default=WEIGHTS)
    parser.add_argument("--errors", action="store_true", help="print each text that is read wrongly")


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    reader = Reader(weights=arguments.weights)
    if arguments.m_absa is None:
        return on_held_out(reader, arguments.errors)
    return on_m_absa(reader, arguments.m_absa, int(arguments.lines == "odd"), arguments.languages, arguments.errors)
