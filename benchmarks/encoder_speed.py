"""Times the sentence encoder and the entailment model on review sentences, with no cache of vectors.

python -m benchmarks encoder_speed reviews_Musical_Instruments_5.json.gz
"""

import argparse
import functools
import random
import statistics
import timeit
from typing import Any

from benchmarks.measuring import amazon_sentences, timed
from exrec_jax.nn.backend import fastest_dtype
from exrec_jax.nn.pretrained.encoders import load_embedder, load_entailer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reviews", help="an Amazon 2014 or 2018 review file")
    parser.add_argument("--sentences", type=int, default=4000)


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    """The rates include compiling."""
    every = [sentence for review in amazon_sentences(arguments.reviews) for sentence in review]
    sentences, vectors, figures = random.Random(0).sample(every, arguments.sentences), [], {}
    for dtype in dict.fromkeys([fastest_dtype(), "float32"]):
        model = load_embedder(exact=dtype == "float32")
        with timed() as cost:
            vectors.append(model(sentences))
        wait = statistics.median(
            timeit.repeat(functools.partial(model.short_query, "battery life"), number=1, repeat=101)
        )
        figures[dtype] = cost | {"sentences_a_second": len(sentences) / cost["seconds"], "query_ms": 1000 * wait}
    entail, pairs = load_entailer(), len(sentences) // 10
    with timed() as cost:
        entail(sentences[:pairs], sentences[-pairs:])
    return figures | {
        "greatest_cosine_distance_between_dtypes": 1 - (vectors[0] * vectors[-1]).sum(1).min(),
        "entailment": cost | {"pairs_a_second": pairs / cost["seconds"]},
    }
