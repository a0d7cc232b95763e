"""Shares the model between requests, so that neither a long list nor a client that has gone holds up the others."""

import asyncio
import concurrent.futures
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

import fastapi

from exrec_jax.data.batching.requests import Request
from exrec_jax.recommender.answers import Explanation, Recommendation
from exrec_jax.serving.batching import Batcher
from exrec_jax.serving.messages import Recommendations, RecommendBody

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

    async def explain(self, explainer: "Explainer", request: Request) -> Explanation:
        return (await self._batcher.submit(explainer.explain_batch, [request]))[0]

    async def recommend(self, explainer: "Explainer", body: RecommendBody) -> Recommendations:
        # These read every claim, or predict a rating for every item.
        ranker = self._slow_ranker if body.keywords or body.order == "rating" else self._ranker
        offers, notes = await asyncio.wrap_future(ranker.submit(lambda: explainer._offers(body.as_request())))
        explained: list[Recommendation] = []
        turn = NETWORK_TURN if explainer._config.generates else QUOTING_TURN
        for start in range(0, len(offers), turn):
            part, is_long = offers[start : start + turn], start >= _SHORT_LIST
            explained += await self._batcher.submit(explainer._explain_offers, part, is_long, most_jobs=1)
        return Recommendations(recommendations=explained, notes=notes)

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
