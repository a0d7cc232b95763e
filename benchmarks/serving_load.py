"""Starts `exrec serve RUN` on loopback, and times requests alone, beside long lists, and from many clients.

    python -m benchmarks serving_load runs/small_grounded

Every later answer is compared with the one that the same request got alone. The status is 1 if a
request failed or got a different answer, or if the server's memory grew.
"""

import argparse
import concurrent.futures
import contextlib
import http.client
import itertools
import json
import os
import random
import statistics
import string
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import psutil

from exrec_jax.serving.access import KEY_VARIABLE

# A batch of another size may add floats in another order.
TOLERANCE = 1e-4
FLAT_GROWTH = 0.03
KEYWORDS = "price quality sound size colour service battery comfort story design weight graphics room smell taste fit"


class Ask(NamedTuple):
    route: str
    body: str


class Result(NamedTuple):
    """`answer` is None if the request failed."""

    ask: Ask
    answer: bytes | None
    seconds: float


def ask_for(route: str, **fields: Any) -> Ask:
    return Ask(f"/v1/{route}", json.dumps(fields))


class Client:
    """One kept-alive connection. http.client leaves more of a small machine to the server than httpx does."""

    def __init__(self, address: str) -> None:
        self._connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=120)

    def call(self, ask: Ask) -> Result:
        start = time.perf_counter()
        try:
            self._connection.request("POST" if ask.body else "GET", ask.route, ask.body.encode())
            response = self._connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException):
            self._connection.close()
            return Result(ask, None, time.perf_counter() - start)
        return Result(ask, content if response.status == 200 else None, time.perf_counter() - start)

    def abandon(self, ask: Ask) -> None:
        self._connection.request("POST", ask.route, ask.body.encode())
        time.sleep(0.01)
        self._connection.close()


def same(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        return all(same(value, other[key]) for key, value in one.items())
    if isinstance(one, list):
        return len(one) == len(other) and all(map(same, one, other))
    return abs(one - other) <= TOLERANCE if isinstance(one, float) else one == other


class Bench:
    def __init__(self, address: str, pid: int, seconds: float) -> None:
        self.address, self._server, self._seconds = address, psutil.Process(pid), seconds
        self._expected: dict[Ask, bytes] = {}

    def some_ids(self, side: str) -> list[str]:
        client, texts = Client(self.address), ("", *string.digits, *string.ascii_lowercase)
        found = (client.call(Ask(f"/page/search/{side}", json.dumps({"text": text}))).answer for text in texts)
        return sorted({name["id"] for names in found for name in json.loads(names or "[]")})

    def _cpu_seconds(self) -> float:
        return sum(self._server.cpu_times()[:2])

    def _figures(self, results: list[Result]) -> dict[str, Any]:
        pairs = [(answer, self._expected.setdefault(ask, answer)) for ask, answer, _ in results if answer is not None]
        percentiles = np.percentile([result.seconds for result in results], (50, 95, 99))
        return {
            "requests": len(results),
            "failed": len(results) - len(pairs),
            "different": sum(one != other and not same(json.loads(one), json.loads(other)) for one, other in pairs),
            **{f"p{rank}_ms": round(1000 * float(p), 1) for rank, p in zip((50, 95, 99), percentiles, strict=True)},
        }

    def _in_turn(self, asks: list[Ask]) -> list[Result]:
        """Stops early, so that a slow model does not make the benchmark long."""
        client, end = Client(self.address), time.perf_counter() + self._seconds / 4
        return [client.call(ask) for ask in itertools.takewhile(lambda _: time.perf_counter() < end, asks)]

    def alone(self, asks: list[Ask]) -> dict[str, Any]:
        before, results = self._cpu_seconds(), self._in_turn(asks)
        cpu = 1000 * (self._cpu_seconds() - before) / len(results)
        return self._figures(results) | {"server_cpu_ms_each": round(cpu, 2)}

    def beside(self, asks: list[Ask], hog: Callable[[Client], Any]) -> dict[str, Any]:
        with self._repeating(hog):
            return self._figures(self._in_turn(asks))

    @contextlib.contextmanager
    def _repeating(self, hog: Callable[[Client], Any]) -> Iterator[None]:
        client, done = Client(self.address), threading.Event()

        def repeat() -> None:
            while not done.is_set():
                hog(client)

        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            task = pool.submit(repeat)
            try:
                yield
            finally:
                done.set()
            task.result()

    def together(self, asks: list[Ask], clients: int) -> dict[str, Any]:
        start, before, memory = time.perf_counter(), self._cpu_seconds(), []

        def keep_asking(seed: int) -> list[Result]:
            client, draw, results = Client(self.address), random.Random(seed), []
            while time.perf_counter() - start < self._seconds:
                results.append(client.call(draw.choice(asks)))
            return results

        with concurrent.futures.ThreadPoolExecutor(clients) as pool:
            tasks = [pool.submit(keep_asking, seed) for seed in range(clients)]
            for _ in range(60):
                time.sleep(self._seconds / 60)
                memory.append(self._server.memory_info().rss / 2**20)
            results = [result for task in tasks for result in task.result()]
        return {
            "requests_per_second": round(len(results) / (time.perf_counter() - start), 1),
            "server_cpu_ms_each": round(1000 * (self._cpu_seconds() - before) / len(results), 2),
            "memory_mib_by_quarter": [round(statistics.median(memory[at : at + 15])) for at in range(0, 60, 15)],
            "clients": clients,
        } | self._figures(results)


def time_requests(bench: Bench, singles: int, clients: int) -> dict[str, dict[str, Any]]:
    users, items, draw = bench.some_ids("user"), bench.some_ids("item"), random.Random(0)
    pairs = [{"user": draw.choice(users), "item": draw.choice(items)} for _ in range(singles)]
    explanations = [ask_for("explain", **pair) for pair in pairs]
    lists = [ask_for("recommend", user=pair["user"], k=10) for pair in pairs]
    words = draw.sample(list(itertools.permutations(KEYWORDS.split(), 2)), min(singles, 100))
    grounded = json.loads(Client(bench.address).call(Ask("/v1/info", "")).answer or "")["grounded"]
    of_items = {route: [ask_for(route, item=pair["item"]) for pair in pairs] for route in ("highlights", "mentions")}
    long_list = ask_for("recommend", user=users[0], k=100)
    return {
        "explain": bench.alone(explanations),
        "explain_with_new_keywords": bench.alone(
            [ask_for("explain", **pair, keywords=keywords) for pair, keywords in zip(pairs, words, strict=False)]
        ),
        **{route: bench.alone(asks) for route, asks in of_items.items() if grounded},
        "ten_items": bench.alone(lists),
        "explain_beside_k100": bench.beside(explanations, lambda client: client.call(long_list)),
        "ten_items_beside_k100": bench.beside(lists, lambda client: client.call(long_list)),
        "explain_beside_abandoned_k100": bench.beside(explanations, lambda client: client.abandon(long_list)),
        "explain_from_many_clients": bench.together(explanations, clients),
    }


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--singles", type=int, default=300, help="requests sent one at a time (default: 300)")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument(
        "--seconds",
        type=float,
        default=12,
        help="of many clients; any other part takes a quarter at most (default: 12)",
    )


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    command, start = [sys.executable, "-m", "exrec_jax.serve", arguments.run, "--port", "0"], time.perf_counter()
    keyless = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=keyless) as server:
        try:
            assert server.stdout is not None
            if not (address := server.stdout.readline().strip()):
                sys.exit(server.wait())
            startup = time.perf_counter() - start
            parts = time_requests(Bench(address, server.pid, arguments.seconds), arguments.singles, arguments.clients)
        finally:
            server.terminate()
    failures = [name for name, part in parts.items() if part["failed"] or part["different"]]
    # The first quarter is left out, since connections and buffers are still being made in it.
    _, settled, _, last = parts["explain_from_many_clients"]["memory_mib_by_quarter"]
    if last > settled * (1 + FLAT_GROWTH):
        failures.append("memory grew")
    return {"startup_seconds": startup, **parts, "failures": failures}
