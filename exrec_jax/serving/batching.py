"""One queue in front of the model. Requests that arrive while it is busy go through it together."""

import asyncio
import collections
import concurrent.futures
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

MAX_BATCH = 32
MAX_WAITING = 256

Handler = Callable[[Sequence[Any]], Sequence[Any]]


class OverloadedError(Exception):
    """The queue is full."""


class _Job(NamedTuple):
    handler: Handler
    request: Any
    batched: bool
    outcome: asyncio.Future[Any]


class Batcher:
    """A lone request starts at once: nothing waits for a batch to fill. Use it from one event loop."""

    def __init__(self) -> None:
        self._waiting: collections.deque[_Job] = collections.deque()
        self._worker: asyncio.Task[None] | None = None
        # Always the same thread, since the allocator keeps memory for each thread that has run the model.
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "model")

    async def submit(self, handler: Handler, request: Any, batched: bool = True) -> Any:
        """Returns `handler([request])[0]`. With `batched`, the call may hold other requests to the same handler."""
        if len(self._waiting) >= MAX_WAITING:
            raise OverloadedError
        job = _Job(handler, request, batched, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await job.outcome

    async def _work(self) -> None:
        while self._waiting:
            first = self._waiting[0]
            alike = [job for job in self._waiting if job.handler == first.handler] if first.batched else [first]
            for job in alike[:MAX_BATCH]:
                self._waiting.remove(job)
            await self._answer(alike[:MAX_BATCH])

    async def _answer(self, jobs: list[_Job]) -> None:
        try:
            call = self._thread.submit(jobs[0].handler, [job.request for job in jobs])
            answered = list(zip(jobs, await asyncio.wrap_future(call), strict=True))
        except Exception as error:
            if len(jobs) > 1:  # Halving finds the request at fault, and keeps its neighbours in large batches.
                await self._answer(jobs[: len(jobs) // 2])
                await self._answer(jobs[len(jobs) // 2 :])
            elif not jobs[0].outcome.cancelled():
                jobs[0].outcome.set_exception(error)
            return
        for job, answer in answered:
            if not job.outcome.cancelled():
                job.outcome.set_result(answer)
