"""What an operator sees of the server: Prometheus metrics and the access log. Neither holds an ID of a user or item."""

import datetime
import json
import logging
import time
from collections.abc import Iterable, Iterator

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from exrec_jax.recommender.answers import Explanation
from exrec_jax.serving.live_run import LiveRun
from exrec_jax.serving.scheduling import Scheduler

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_LONGEST_PATH = 200
_log = logging.getLogger(__name__)


class Monitor:
    """Every label's values come from the code and none from a request, so no client can add a series."""

    def __init__(self, live: LiveRun, scheduler: Scheduler, access_log: bool) -> None:
        self._live, self._scheduler, self._access_log = live, scheduler, access_log
        self._registry = registry = prometheus.CollectorRegistry()
        self._requests = prometheus.Counter("exrec_requests", "Requests", ["route", "status"], registry=registry)
        self._seconds = prometheus.Histogram(
            "exrec_request_seconds", "Time to answer", ["route"], registry=registry, buckets=_BUCKETS
        )
        self._answers = prometheus.Counter(
            "exrec_explanations", "Explanations, alone or in lists", ["outcome"], registry=registry
        )
        for outcome in ("shown", "no_reviews", "no_support"):  # A series that appears at 1 shows no increase.
            self._answers.labels(outcome)
        prometheus.ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        info = self._live.current.info
        yield InfoMetricFamily("exrec_run", "The run being served", {"id": info.id, "version": info.version})
        yield GaugeMetricFamily("exrec_requests_in_progress", "Requests for the model", self._scheduler.in_progress)
        reloads = CounterMetricFamily("exrec_reloads", "Attempts to take up another run", labels=["outcome"])
        for outcome, count in self._live.reloads.items():
            reloads.add_metric([outcome], count)
        yield reloads

    def exposition(self) -> bytes:
        return prometheus.generate_latest(self._registry)

    def count_answers(self, answers: Iterable[Explanation]) -> None:
        for answer in answers:
            self._answers.labels(answer.declined or "shown").inc()

    def middleware(self, app: ASGIApp) -> ASGIApp:
        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            start, status = time.perf_counter(), 500

            async def noting_status(message: Message) -> None:
                nonlocal status
                status = message.get("status", status)
                await send(message)

            try:
                await app(scope, receive, noting_status)
            finally:
                if scope["type"] == "http":
                    self._record(scope, status, time.perf_counter() - start)

        return watched

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path", "other")
        route = "page" if route == "/" or route.startswith("/page/") else route
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)
        if self._access_log:
            line = {
                "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"),
                "client": (scope.get("client") or [None])[0],
                "method": scope["method"],
                "path": scope["path"][:_LONGEST_PATH],
                "status": status,
                "ms": round(1000 * seconds, 1),
            }
            _log.info(json.dumps(line))
