"""Runs the extractor over a stream of reviews on every core."""

import collections
import itertools
import os
import signal
import threading
import time
from collections.abc import Generator, Iterable, Sequence
from typing import NamedTuple

from exrec_jax.data.corpus.review_ids import wording_of
from exrec_jax.text.extraction import Clause, extract

_BATCH_ROWS = 500
_BATCH_CHARACTERS = 1_000_000
# Workers take about as long to start as the extractor takes over this many batches.
_BATCHES_WITHOUT_WORKERS = 8


class Task(NamedTuple):
    """A review, the clauses that its source gave if any, and whether its text must stay as it is."""

    text: str
    given: list[Clause] | None
    keep_text: bool


class Extracted(NamedTuple):
    """For each review, its number of clauses, the hash of its wording and whether it is long; then all the clauses."""

    counts: list[int]
    wordings: Sequence[int]
    long: Sequence[bool]
    clauses: list[tuple[str, str, str, int]]


def extract_all(tasks: Iterable[Task], whole_sentences: bool | None) -> Generator[Extracted]:
    """Yields results in order. With `whole_sentences` None no clause is sought, which needs no workers."""
    # loky starts fresh interpreters that do not import __main__. A fork is unsafe once JAX has started its threads,
    # and multiprocessing's spawn would run an unguarded script again.
    import loky

    batches = _batches(tasks)
    first = batches if whole_sentences is None else itertools.islice(batches, _BATCHES_WITHOUT_WORKERS)
    yield from (_extract_batch(batch, whole_sentences) for batch in first)
    with loky.ProcessPoolExecutor(initializer=_follow, initargs=(os.getpid(),)) as pool:
        # The pool's own `map` would read the whole source into memory before its first result.
        futures = (pool.submit(_extract_batch, batch, whole_sentences) for batch in batches)
        pending = collections.deque(itertools.islice(futures, 3 * loky.cpu_count()))
        while pending:
            yield pending.popleft().result()
            pending.extend(itertools.islice(futures, 1))


def _follow(parent: int) -> None:
    """Leaves Ctrl-C to the parent, and ends the worker if the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def _batches(tasks: Iterable[Task]) -> Generator[list[Task]]:
    batch: list[Task] = []
    size = 0
    for task in tasks:
        batch.append(task)
        size += len(task.text)
        if len(batch) == _BATCH_ROWS or size > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _extract_batch(batch: list[Task], whole_sentences: bool | None) -> Extracted:
    found = [[] if whole_sentences is None else _clauses(task, whole_sentences) for task in batch]
    clauses = [(*clause,) for clause in itertools.chain.from_iterable(found)]
    wordings, long = zip(*(wording_of(task.text) for task in batch), strict=True)
    return Extracted(list(map(len, found)), wordings, long, clauses)


def _clauses(task: Task, whole_sentences: bool) -> list[Clause]:
    if task.given is not None:
        return task.given
    found = extract(task.text, whole_sentences)
    if task.keep_text:
        return [found[0]._replace(text=task.text) if found else Clause(task.text)]
    return found
