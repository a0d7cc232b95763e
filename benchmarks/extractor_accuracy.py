"""Scores the extractor on files of ASTE-Data-V2 (Xu et al., 2020), whose aspect and opinion spans people labelled.

    python -m benchmarks extractor_accuracy 14res-test.txt 14lap-test.txt

Coverage is the share of sentences for which a pair is chosen. Precision is the share of chosen pairs whose feature
lies in a labelled aspect and whose opinion lies in that aspect's labelled opinion. Polarity is scored on those.
"""

import argparse
import ast
import pathlib
from typing import Any

from exrec_jax.text.cleaning import tokenise
from exrec_jax.text.extraction import extract

SIGNS = {"POS": 1, "NEG": -1, "NEU": 0}


def score_file(path: pathlib.Path, show_errors: bool = False) -> dict[str, float]:
    lines = path.read_text(encoding="utf-8").splitlines()
    chosen = right = right_polarity = 0
    for line in lines:
        sentence, _, labels = line.partition("####")
        if not (clauses := extract(sentence)):
            continue
        best, words = clauses[0], sentence.split()
        triples = [
            (*(tokenise(" ".join(words[at] for at in span)) for span in (aspect, opinion)), SIGNS[sign])
            for aspect, opinion, sign in ast.literal_eval(labels)
        ]
        signs = [sign for aspect, opinion, sign in triples if best.feature in aspect and best.opinion in opinion]
        chosen += 1
        right += bool(signs)
        right_polarity += best.polarity in signs
        if show_errors and not signs:
            print(f"{best.feature}/{best.opinion}: {sentence} {triples}")
    return {
        "sentences": len(lines),
        "coverage": chosen / len(lines),
        "precision": right / max(chosen, 1),
        "polarity": right_polarity / max(right, 1),
    }


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=pathlib.Path)
    parser.add_argument("--errors", action="store_true", help="print each wrong pair")


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    return {path.name: score_file(path, arguments.errors) for path in arguments.files}
