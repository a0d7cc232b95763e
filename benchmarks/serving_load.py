"""Starts `exrec serve RUN` on loopback, times single requests, then loads it with concurrent clients.

    python benchmarks/serving_load.py runs/small_diffusion

Every answer under load is compared with the answer that the same request got alone. Prints JSON, and exits with
status 1 if a request failed or got a different answer, or if the server's memory grew.
"""

import argparse
import concurrent.futures
import http.client
import json
import random
import statistics
import subprocess
import sys
import time
from typing import Any

import numpy as np
import psutil

# A batch of another size may add floats in another order.
RATING_TOLERANCE = 1e-4
FLAT_GROWTH = 0.03

Pair = tuple[str, str]


class Client:
    """One kept-alive connection. http.client leaves more of a small machine to the server than httpx does."""

    def __init__(self, address: str) -> None:
        self._connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=120)

    def call(self, route: str, body: Any = None) -> Any:
        """Returns the answer, or None if the request failed."""
        try:
            self._connection.request("POST" if body else "GET", route, body and json.dumps(body).encode())
            response = self._connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException):
            self._connection.close()
            return None
        return json.loads(content) if response.status == 200 else None

    def explain(self, pair: Pair) -> tuple[Any, float]:
        start = time.perf_counter()
        return self.call("/v1/explain", {"user": pair[0], "item": pair[1]}), time.perf_counter() - start


def same(answer: dict[str, Any], expected: dict[str, Any]) -> bool:
    close = abs((answer["rating"] or 0) - (expected["rating"] or 0)) <= RATING_TOLERANCE
    return close and {**answer, "rating": None} == {**expected, "rating": None}


def latencies(seconds: list[float]) -> dict[str, float]:
    return {f"p{rank}_ms": round(1000 * float(np.percentile(seconds, rank)), 1) for rank in (50, 95, 99)}


def some_ids(client: Client, kind: str) -> set[str]:
    return {id_ for text in ("", *"0123456789") for id_ in client.call(f"/page/ids/{kind}?text={text}")}


def alone(address: str, count: int) -> tuple[dict[Pair, Any], dict[str, Any]]:
    client = Client(address)
    users, items = some_ids(client, "user"), some_ids(client, "item")
    pairs = sorted((user, item) for user in users for item in items)
    timed = {pair: client.explain(pair) for pair in random.Random(0).sample(pairs, min(count, len(pairs)))}
    answers = {pair: answer for pair, (answer, _) in timed.items() if answer is not None}
    if not answers:
        sys.exit("Every request failed; the server's log is above.")
    distinct = len({json.dumps(answer) for answer in answers.values()})
    figures = {"requests": len(timed), "failed": len(timed) - len(answers), "distinct_answers": distinct}
    return answers, figures | latencies([seconds for _, seconds in timed.values()])


def together(address: str, pid: int, expected: dict[Pair, Any], clients: int, seconds: float) -> dict[str, Any]:
    pairs, start, memory = list(expected), time.perf_counter(), []

    def keep_asking(seed: int) -> list[tuple[Pair, Any, float]]:
        client, draw, results = Client(address), random.Random(seed), []
        while time.perf_counter() - start < seconds:
            pair = draw.choice(pairs)
            results.append((pair, *client.explain(pair)))
        return results

    with concurrent.futures.ThreadPoolExecutor(clients) as pool:
        tasks = [pool.submit(keep_asking, seed) for seed in range(clients)]
        for _ in range(60):
            time.sleep(seconds / 60)
            memory.append(psutil.Process(pid).memory_info().rss / 2**20)
        results = [result for task in tasks for result in task.result()]
    return {
        "clients": clients,
        "requests": len(results),
        "requests_per_second": round(len(results) / (time.perf_counter() - start), 1),
        "failed": sum(answer is None for _, answer, _ in results),
        "different": sum(answer is not None and not same(answer, expected[pair]) for pair, answer, _ in results),
        **latencies([took for _, _, took in results]),
        "memory_mib_by_quarter": [round(statistics.median(memory[at : at + 15]), 1) for at in range(0, 60, 15)],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--singles", type=int, default=300, help="requests sent one at a time (default: 300)")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    command, start = [sys.executable, "-m", "exrec_jax.serve", arguments.run, "--port", "0"], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            if not (address := server.stdout.readline().strip()):
                return server.wait()
            startup = round(time.perf_counter() - start, 1)
            expected, single = alone(address, arguments.singles)
            load = together(address, server.pid, expected, arguments.clients, arguments.seconds)
        finally:
            server.terminate()
    # The first quarter is left out, since connections and buffers are still being made in it.
    _, settled, _, last = load["memory_mib_by_quarter"]
    load["memory_flat"] = last <= settled * (1 + FLAT_GROWTH)
    print(json.dumps({"startup_seconds": startup, "single": single, "load": load}, indent=2))
    return int(bool(single["failed"] or load["failed"] or load["different"] or not load["memory_flat"]))


if __name__ == "__main__":
    sys.exit(main())
