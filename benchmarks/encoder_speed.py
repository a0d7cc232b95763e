"""Times the sentence encoder and the entailment model on review sentences, with no cache of vectors.

python benchmarks/encoder_speed.py reviews_Musical_Instruments_5.json.gz
"""

import argparse
import gzip
import json
import random
import resource
import statistics
import time
from collections.abc import Callable
from typing import Any

from exrec_jax.nn.pretrained.bert import fastest_dtype
from exrec_jax.nn.pretrained.entailment import load_entailer
from exrec_jax.nn.pretrained.sentence_bert import load_embedder
from exrec_jax.text.sentences import split_sentences


def timed(label: str, count: int, work: Callable[..., Any], *arguments: Any) -> Any:
    wall, processor = time.perf_counter(), time.process_time()
    result = work(*arguments)
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    print(f"{label}: {count / wall:,.0f} a second, {1000 * processor / count:.2f} ms of processor time each")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reviews", help="Amazon's reviews of 2014, as compressed JSON Lines")
    parser.add_argument("--sentences", type=int, default=4000)
    arguments = parser.parse_args()
    with gzip.open(arguments.reviews) as file:
        every = [text for line in file for text in split_sentences(json.loads(line)["reviewText"])]
    sentences = random.Random(0).sample(every, arguments.sentences)
    vectors = []
    for dtype in dict.fromkeys([fastest_dtype(), "float32"]):
        model = load_embedder(exact=dtype == "float32")
        vectors.append(timed(f"Sentences in {dtype}, compiling included", len(sentences), model, sentences))
        waits = []
        for _ in range(101):
            start = time.perf_counter()
            model.short_query("battery life")
            waits.append(time.perf_counter() - start)
        print(f"A query in {dtype}: median {1000 * statistics.median(waits):.1f} ms")
    print(f"Lowest cosine between the two: {(vectors[0] * vectors[-1]).sum(1).min():.5f}")
    print(f"Peak memory so far: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
    pairs = len(sentences) // 10
    timed("Pairs of sentences, compiling included", pairs, load_entailer(), sentences[:pairs], sentences[-pairs:])


if __name__ == "__main__":
    main()
