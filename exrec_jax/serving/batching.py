"""The queues in front of the model. They take turns, and requests that wait in one go through the model together."""

import asyncio
import concurrent.futures
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

MAX_BATCH = 32

Handler = Callable[[Sequence[Any]], Sequence[Any]]


class _Job(NamedTuple):
    requests: Sequence[Any]
    outcome: asyncio.Future[Sequence[Any]]


class Batcher:
    """A lone request starts at once: nothing waits for a batch to fill. Use it from one event loop."""

    def __init__(self) -> None:
        self._queues: dict[tuple[Handler, Hashable, int], list[_Job]] = {}
        self._worker: asyncio.Task[None] | None = None
        # Always the same thread, since the allocator keeps memory for each thread that has run the model.
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "model")

    async def submit(
        self, handler: Handler, requests: Sequence[Any], lane: Hashable = None, most_jobs: int = MAX_BATCH
    ) -> Sequence[Any]:
        """Returns `handler(requests)`, from a call that may hold others' requests. Each handler and lane has a queue.

        A call that is cancelled while it waits never reaches the model.
        """
        job = _Job(requests, asyncio.get_running_loop().create_future())
        self._queues.setdefault((handler, lane, most_jobs), []).append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await job.outcome

    async def _work(self) -> None:
        while self._queues:
            handler, _, most_jobs = key = next(iter(self._queues))
            jobs = [job for job in self._queues[key] if not job.outcome.cancelled()]
            self._queues[key] = jobs[most_jobs:]
            if jobs:
                await self._answer(handler, jobs[:most_jobs])
            # Only now does it go to the back, behind any queue that began meanwhile.
            if left := self._queues.pop(key):
                self._queues[key] = left

    async def _answer(self, handler: Handler, jobs: list[_Job]) -> None:
        requests = [request for job in jobs for request in job.requests]
        try:
            answers = await asyncio.wrap_future(self._thread.submit(handler, requests))
        except Exception as error:
            if len(jobs) > 1:  # Halving finds the request at fault, and keeps its neighbours in large batches.
                await self._answer(handler, jobs[: len(jobs) // 2])
                await self._answer(handler, jobs[len(jobs) // 2 :])
            elif not jobs[0].outcome.cancelled():
                jobs[0].outcome.set_exception(error)
            return
        for job in jobs:
            own, answers = answers[: len(job.requests)], answers[len(job.requests) :]
            if not job.outcome.cancelled():
                job.outcome.set_result(own)
