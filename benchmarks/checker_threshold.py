"""Shows what each threshold of the checker passes, on SummEval-OP (Siledar et al., 2024).

    python -m benchmarks checker_threshold summeval-op.jsonl.gz

People rated whole summaries of eight reviews for faithfulness, from 1 to 5. This takes short sentences from summaries
rated at least 4.67 ("faithful") and at most 3.33 ("unfaithful"; only some of their sentences are wrong), and checks
each against the three review sentences that share most words with it. As controls, which should not pass,
it checks the faithful sentences negated, and against another product's reviews.
For each threshold it gives the share passed by the entailment model alone, and by the whole check.
"""

import argparse
import functools
import gzip
import json
import random
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from exrec_jax.components.claims.checking import Entail, check, find_backing, without_frame
from exrec_jax.nn.pretrained.encoders import CHECKER, load_entailer
from exrec_jax.text.cleaning import tokenise
from exrec_jax.text.lexicon import stem
from exrec_jax.text.sentences import split_sentences
from exrec_jax.text.tagging import tag

THRESHOLDS = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9)
FAITHFUL, UNFAITHFUL, MOST_WORDS, SOURCES = 4.66, 3.34, 14, 3
COPULA = re.compile(r"\b(?:is|are)\b(?! not)")


@functools.cache
def stems(sentence: str) -> frozenset[str]:
    tokens = tokenise(sentence)
    return frozenset(stem(word) for word, letter in zip(tokens, tag(tokens), strict=True) if letter in "NJMAVEG")


def nearest(sentence: str, product: dict) -> list[str]:
    sources = [source for review in product["reviews"].values() for source in split_sentences(review)]
    return sorted(sources, key=lambda source: (-len(stems(source) & stems(sentence)), len(source)))[:SOURCES]


def draw_cases(products: list[dict], size: int) -> dict[str, list[tuple[str, list[str]]]]:
    rated = [
        (sentence, number, summary["dimensions"]["Faithfulness"])
        for number, product in enumerate(products)
        for summary in product["summaries"].values()
        for sentence in split_sentences(summary["summary"])
        if len(sentence.split()) <= MOST_WORDS
    ]
    random.Random(0).shuffle(rated)
    faithful = [(sentence, number) for sentence, number, rating in rated if rating >= FAITHFUL]
    kinds = {
        "faithful": faithful,
        "unfaithful": [(sentence, number) for sentence, number, rating in rated if rating <= UNFAITHFUL],
        "negated": [(COPULA.sub(r"\g<0> not", text, 1), number) for text, number in faithful if COPULA.search(text)],
        "another product": [(sentence, number - 1) for sentence, number in faithful],
    }
    return {kind: [(text, nearest(text, products[at])) for text, at in cases[:size]] for kind, cases in kinds.items()}


def remembering(entail: Entail) -> Entail:
    known: dict[tuple[str, str], float] = {}

    def remembered(premises: Sequence[str], hypotheses: Sequence[str]) -> np.ndarray:
        pairs = list(zip(premises, hypotheses, strict=True))
        if new := [pair for pair in pairs if pair not in known]:
            known.update(zip(new, entail(*zip(*new, strict=True)), strict=True))
        return np.array([known[pair] for pair in pairs])

    return remembered


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file")
    parser.add_argument("--checker", default=CHECKER)
    parser.add_argument("--size", type=int, default=150, help="most sentences of each kind")


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    with gzip.open(arguments.file, "rt", encoding="utf-8") as file:
        kinds = draw_cases(list(map(json.loads, file)), arguments.size)
    entail, figures = remembering(load_entailer(arguments.checker)), {}
    for kind, cases in kinds.items():
        sentences, sources = zip(*cases, strict=True)
        tokenised = [tokenise(without_frame(sentence)) for sentence in sentences]
        figures[kind] = {
            "sentences": len(cases),
            "model": {t: np.mean([*map(bool, find_backing(tokenised, sources, entail, t))]) for t in THRESHOLDS},
            "whole_check": {t: np.mean([*map(bool, check(sentences, sources, entail, t))]) for t in THRESHOLDS},
        }
    return figures
