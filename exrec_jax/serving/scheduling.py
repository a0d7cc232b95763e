"""The queues in front of the model. They take turns, and requests that wait in one go through the model together."""

import asyncio
import concurrent.futures
from collections.abc import Callable, Coroutine, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import fastapi

from exrec_jax.data.batching.requests import Request
from exrec_jax.recommender.answers import Explanation, Highlights, Recommendation
from exrec_jax.serving.messages import (
    HighlightsBody,
    MentionsBody,
    MentionsPage,
    Recommendations,
    RecommendBody,
    SimilarBody,
)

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


if TYPE_CHECKING:
    from exrec_jax.recommender.explainer import Explainer

MAX_IN_PROGRESS = 256
# A list is explained this many items at a turn. Networks are compiled for 8; quotes gain nothing from a batch.
NETWORK_TURN, QUOTING_TURN = 8, 4
# Past this many items a list moves to a queue of its own, so that any number of long lists get one turn in three.
_SHORT_LIST = 16
_CLIENT_GONE = 499  # As nginx logs it.

T = TypeVar("T")


class Scheduler:
    """Use it from one event loop."""

    def __init__(self) -> None:
        self.in_progress = 0
        self._batcher = Batcher()
        self._ranker = concurrent.futures.ThreadPoolExecutor(1, "ranker")
        self._slow_ranker = concurrent.futures.ThreadPoolExecutor(1, "slow ranker")
        # Highlights and mentions need no model, so they do not wait for it.
        self._index = concurrent.futures.ThreadPoolExecutor(1, "index")

    async def explain(self, explainer: "Explainer", request: Request) -> Explanation:
        return (await self._batcher.submit(explainer.explain_batch, [request]))[0]

    async def recommend(self, explainer: "Explainer", body: RecommendBody | SimilarBody) -> Recommendations:
        # These read every claim, or predict a rating for every item.
        slow = isinstance(body, RecommendBody) and (body.keywords or body.min_backers or body.order == "rating")
        ranker = self._slow_ranker if slow else self._ranker
        candidates, notes = await asyncio.wrap_future(ranker.submit(lambda: explainer.rank(body.as_request())))
        explained: list[Recommendation] = []
        turn = NETWORK_TURN if explainer.recommender.config.generates else QUOTING_TURN
        for start in range(0, len(candidates), turn):
            part, is_long = candidates[start : start + turn], start >= _SHORT_LIST
            explained += await self._batcher.submit(explainer.explain_candidates, part, is_long, most_jobs=1)
        return Recommendations(recommendations=explained, notes=notes)

    async def highlights(self, explainer: "Explainer", body: HighlightsBody) -> Highlights:
        return await asyncio.wrap_future(self._index.submit(explainer.highlights, **dict(body)))

    async def mentions(self, explainer: "Explainer", body: MentionsBody) -> MentionsPage:
        page = await asyncio.wrap_future(self._index.submit(explainer.mentions, **dict(body)))
        end = body.offset + len(page)
        return MentionsPage(mentions=page, total=page.total, next_offset=end if end < page.total else None)

    async def for_client(self, client: fastapi.Request, work: Coroutine[Any, Any, T]) -> T:
        """Does the work if there is room for it, and only as long as the client waits. The body must have been read."""
        if self.in_progress >= MAX_IN_PROGRESS:
            work.close()
            reason = f"{MAX_IN_PROGRESS} requests are in progress already. Try again in a second."
            raise fastapi.HTTPException(503, reason, {"Retry-After": "1"})
        self.in_progress += 1
        # After the body, the only message left to receive is that the client has gone.
        working, gone = asyncio.create_task(work), asyncio.ensure_future(client.receive())
        try:
            await asyncio.wait((working, gone), return_when=asyncio.FIRST_COMPLETED)
            if not working.done():
                raise fastapi.HTTPException(_CLIENT_GONE, "The client has gone.")
            return working.result()
        finally:
            self.in_progress -= 1
            working.cancel()
            gone.cancel()
