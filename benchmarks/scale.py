"""Measures how Diffusion-EXR and PETER scale with rows, users and items, on synthetic corpora.

start      `exrec train` at the paper's size on a corpus of Yelp's size: time to the first step, and peak memory.
retrieval  Persona retrieval for every row of that corpus, once its sentences are embedded.
ids        The time of a training step with TripAdvisor's numbers of users and items, and with ten times as many.
busy_user  Indexing, retrieval and dealing an epoch's batches, as one user's reviews double up to 50,000.

Sentence vectors are lexical ones of MiniLM's width, since embedding is not what is measured. It needs Linux or macOS.

    python -m benchmarks scale [PART ...]
"""

import argparse
import contextlib
import dataclasses
import json
import multiprocessing
import pathlib
import statistics
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from benchmarks.comparison.sides import Side
from benchmarks.measuring import timed
from exrec_jax.data.batching.batches import deal
from exrec_jax.data.batching.history import History, strings
from exrec_jax.data.batching.persona import LexicalEmbedder, PersonaStore
from exrec_jax.data.corpus.format import write_corpus
from exrec_jax.data.corpus.synthetic import TRIPADVISOR, YELP, Shape, make_corpus
from exrec_jax.jobs.benchmark.hardware import peak_host_bytes

MINILM_WIDTH = 384
STEPS = 3


def shrunk(shape: Shape, share: float) -> Shape:
    return Shape(*(max(int(count * share), 10) for count in (shape.users, shape.items, shape.rows)))


def train_until_stopped(flags: list[str], report: Connection) -> None:
    from exrec_jax import train

    LexicalEmbedder.WIDTH = MINILM_WIDTH
    try:
        train.main(flags)
    finally:
        from exrec_jax.jobs.benchmark.speed import describe_devices

        report.send((peak_host_bytes(), describe_devices()))


def start(arguments: argparse.Namespace) -> dict[str, Any]:
    """Stops the trainer as a preemption would, so the peak includes saving a checkpoint."""
    shape, context = shrunk(YELP, arguments.share), multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        corpus, run = pathlib.Path(folder, "corpus"), pathlib.Path(folder, "run")
        write_corpus(make_corpus(shape), corpus)
        flags = ["--config", "tripadvisor_diffusion", "--data", str(corpus), "--workdir", str(run)]
        flags += ["--set", "train.log_every_steps=1", *arguments.settings]
        reports, report = context.Pipe(duplex=False)
        trainer, log = context.Process(target=train_until_stopped, args=(flags, report)), run / "metrics.jsonl"
        began, first_step, steps = time.perf_counter(), 0.0, 0
        trainer.start()
        try:
            while steps < STEPS - 1 and trainer.is_alive():
                time.sleep(0.2)
                steps = log.read_text().count("\n") if log.exists() else 0
                first_step = first_step or (time.perf_counter() - began if steps else 0.0)
        finally:
            trainer.terminate()
            trainer.join()
        if not (first_step and reports.poll()):
            sys.exit(f"Training stopped early, with status {trainer.exitcode}.")
        (peak, devices), last = reports.recv(), json.loads(log.read_text().splitlines()[-1])
    figures = {"seconds_to_first_step": first_step, "peak_gb": peak / 1e9, "steps": last["step"]}
    return {"shape": vars(shape), "devices": devices, **figures}


def unit_vectors(rows: int) -> np.ndarray:
    random, vectors = np.random.default_rng(0), np.empty((rows, MINILM_WIDTH), np.float16)
    for part in np.array_split(vectors, rows // 10_000 + 1):
        drawn = random.random(part.shape, np.float32) - 0.5
        part[:] = drawn / np.linalg.norm(drawn, axis=1, keepdims=True)
    return vectors


def retrieve_for_training(history: History, vectors: np.ndarray) -> PersonaStore:
    store = PersonaStore(history, vectors, 5)
    store.retrieve(history.users.of_row, history.items.of_row, own_rows=np.arange(len(history)))
    return store


def retrieval(arguments: argparse.Namespace) -> dict[str, Any]:
    shape = shrunk(YELP, arguments.share)
    splits = make_corpus(shape).splits
    history = History(splits.pop("train"))
    vectors = unit_vectors(len(history))
    with timed() as cost:
        store = retrieve_for_training(history, vectors)
        for table in splits.values():
            owners = ((history.users, "user"), (history.items, "item"))
            store.retrieve(*(np.fromiter(map(side.number, strings(table[name])), np.int32) for side, name in owners))
    return {"shape": vars(shape), **cost}


def ids(arguments: argparse.Namespace) -> dict[str, Any]:
    """PETER has the same tables as Diffusion-EXR and the shorter step, so their cost would show most in it."""
    usual = shrunk(TRIPADVISOR, arguments.share)
    shapes = (usual, dataclasses.replace(usual, users=10 * usual.users, items=10 * usual.items))
    chosen = {"config": "tripadvisor_peter", "settings": arguments.settings}
    with contextlib.ExitStack() as stack:
        calls = [Side(sys.executable, "jax_side", **chosen, shape=vars(size)) for size in shapes]
        for call in calls:
            stack.callback(call.close)
        about = [call("describe") for call in calls]
        rounds = [[call("train", about[0]["batches_in_a_round"]) for call in calls] for _ in range(6)]
    seconds = [statistics.median(times) for times in zip(*rounds[1:], strict=True)]
    sizes = [{"users": each["users"], "items": each["items"]} for each in about]
    return {"devices": about[0]["devices"], "sizes": sizes, "seconds": seconds, "ratio": seconds[1] / seconds[0]}


def busy_user(arguments: argparse.Namespace) -> dict[str, Any]:
    """The user writes half of the training rows, so linear work keeps the time for each row level."""
    figures = {}
    for reviews in (int(count * arguments.share) for count in (12_500, 25_000, 50_000)):
        table = make_corpus(Shape(reviews // 25, reviews // 25, reviews * 5 // 2, busiest_user=reviews)).splits["train"]
        vectors, random = unit_vectors(len(table)), np.random.default_rng(0)
        with timed() as cost:
            retrieve_for_training(History(table), vectors)
            deal((random.integers(1, 16, len(table)),), 128, random)
        figures[f"{reviews} of {len(table)} rows"] = cost | {"microseconds_a_row": cost["seconds"] / len(table) * 1e6}
    return figures


PARTS = {part.__name__: part for part in (start, retrieval, ids, busy_user)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("parts", nargs="*", metavar="PART", help="which to measure (default: all)")
    parser.add_argument("--share", type=float, default=1.0, help="shrink every corpus to this share, for a trial")
    parser.add_argument("--set", dest="settings", nargs="+", default=[], metavar="KEY=VALUE", help="change the configs")


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    if unknown := set(arguments.parts) - PARTS.keys():
        sys.exit(f"{', '.join(unknown)} is none of: {', '.join(PARTS)}")
    return {name: PARTS[name](arguments) for name in arguments.parts or PARTS}
