"""Times the review reader, the sentence encoder and the entailment model on review sentences, with no cached results.

    python -m benchmarks encoder_speed reviews_Musical_Instruments_5.json.gz

With --onnx it also times ONNX Runtime, which you must install, on an export of the sentence encoder, such as
onnx/model_quantized.onnx of Xenova/all-MiniLM-L6-v2, which is in int8.
"""

import argparse
import functools
import os
import random
import statistics
import tempfile
import timeit
from collections.abc import Callable
from typing import Any
from unittest import mock

import loky
import numpy as np

from benchmarks.measuring import amazon_sentences, timed
from exrec_jax.components.claims.reader import load_reader
from exrec_jax.nn.backend import fastest_dtype
from exrec_jax.nn.pretrained.encoders import load_embedder, load_entailer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reviews", help="an Amazon 2014 or 2018 review file")
    parser.add_argument("--sentences", type=int, default=4000)
    parser.add_argument("--onnx", help="an ONNX file of all-MiniLM-L6-v2")


def query_ms(embed: Callable[[Any], Any], query: Any) -> float:
    return 1000 * statistics.median(timeit.repeat(functools.partial(embed, query), number=1, repeat=41))


def time_reader(sentences: list[str]) -> dict[str, float]:
    reader = load_reader()
    wait = query_ms(reader.embed, ["battery life"])  # This also loads the model.
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, EXREC_CACHE=empty), timed() as cost:
        reader.read(sentences)
    return cost | {"sentences_a_second": len(sentences) / cost["seconds"], "query_ms": wait}


def time_onnx(path: str, sentences: list[str]) -> dict[str, float]:
    """Its batches hold 16 sentences of like length, so that it too pads little."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = loky.cpu_count()  # The cores that this process may use, as XLA counts them.
    session, tokenizer = onnxruntime.InferenceSession(path, options), load_embedder().tokenizer
    with timed() as cost:
        rows = sorted((encoding.ids for encoding in tokenizer.encode_batch_fast(sentences)), key=len)
        for first in range(0, len(rows), 16):
            batch = rows[first : first + 16]
            tokens = np.array([row + [0] * (len(batch[-1]) - len(row)) for row in batch], np.int64)
            session.run(None, {"input_ids": tokens, "attention_mask": tokens.clip(0, 1), "token_type_ids": 0 * tokens})
    return cost | {"sentences_a_second": len(sentences) / cost["seconds"]}


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    """The rates include compiling."""
    every = sorted({sentence for review in amazon_sentences(arguments.reviews) for sentence in review})
    sentences, vectors = random.Random(0).sample(every, arguments.sentences), []
    figures = {"reader": time_reader(sentences)}
    for dtype in dict.fromkeys([fastest_dtype(), "float32"]):
        model = load_embedder(exact=dtype == "float32")
        with timed() as cost:
            vectors.append(model(sentences))
        wait = query_ms(model.short_query, "battery life")
        figures[dtype] = cost | {"sentences_a_second": len(sentences) / cost["seconds"], "query_ms": wait}
    if arguments.onnx:
        figures["onnx_runtime"] = time_onnx(arguments.onnx, sentences)
    entail, pairs = load_entailer(), len(sentences) // 10
    with timed() as cost:
        entail(sentences[:pairs], sentences[-pairs:])
    return figures | {
        "greatest_cosine_distance_between_dtypes": 1 - (vectors[0] * vectors[-1]).sum(1).min(),
        "entailment": cost | {"pairs_a_second": pairs / cost["seconds"]},
    }
