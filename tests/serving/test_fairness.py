"""The model is held in its first call while requests line up, so these orders do not depend on timing."""

import asyncio
import concurrent.futures
import http.client
import itertools
import json
import threading

import pytest

from exrec_jax.data.batching.requests import Request
from exrec_jax.serving import scheduling
from exrec_jax.serving.messages import RecommendBody
from exrec_jax.serving.scheduling import NETWORK_TURN, QUOTING_TURN, Scheduler
from tests.serving.fakes import FakeExplainer, client_of, fake_app, metric, wait_until

PAIR = {"user": "u0", "item": "i1"}
OF_THE_INDEX = ["/v1/highlights", "/v1/mentions"]


@pytest.fixture
def model():
    model = FakeExplainer()
    yield model
    model.open.set()


@pytest.fixture
def client(model):
    with client_of(fake_app(model)) as client:
        yield client
        model.open.set()


def in_progress(client):
    return metric(client, "exrec_requests_in_progress")


@pytest.mark.parametrize(("generates", "turn"), [(True, NETWORK_TURN), (False, QUOTING_TURN)])
def test_long_lists_keep_neither_an_explanation_nor_a_short_list_waiting(model, generates, turn):
    model.recommender.config.generates = generates

    async def ask():
        scheduler = Scheduler()
        long = [asyncio.create_task(scheduler.recommend(model, RecommendBody(user=n, k=100))) for n in range(10)]
        while len(model.calls) < 50:
            await asyncio.sleep(0)
        start = len(model.calls)
        await scheduler.explain(model, Request("one", "i0"))
        await scheduler.recommend(model, RecommendBody(user="short", k=10))
        return start, await asyncio.gather(*long)

    start, lists = asyncio.run(ask())
    users = [call[0] for call in model.calls]
    assert users.index("one") - start <= 2
    turns = [at for at, user in enumerate(users) if user == "short"]
    assert max(later - earlier for earlier, later in itertools.pairwise(turns)) <= 3
    assert max(model.batches) == turn
    assert all([offer.item for offer in answer.recommendations] == model.items for answer in lists)


@pytest.mark.parametrize("fields", [{"order": "rating"}, {"keywords": "pool"}])
def test_a_slow_ranking_does_not_keep_a_plain_one_waiting(model, fields):
    plain_done, rank = threading.Event(), model.rank
    model.rank = lambda asked: rank(asked) if asked.user == "plain" or plain_done.wait(120) else None

    async def ask():
        scheduler = Scheduler()
        slow = [asyncio.create_task(scheduler.recommend(model, RecommendBody(user=n, **fields))) for n in range(4)]
        await asyncio.sleep(0)
        await scheduler.recommend(model, RecommendBody(user="plain"))
        plain_done.set()
        await asyncio.gather(*slow)

    asyncio.run(ask())
    assert [call[0] for call in model.calls] == ["plain", "0", "1", "2", "3"]


@pytest.mark.parametrize("route", OF_THE_INDEX)
def test_what_needs_no_model_does_not_wait_for_it(client, model, route):
    model.open.clear()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(client.post, "/v1/explain", json=PAIR)
        assert model.entered.wait(120)
        assert client.post(route, json={"item": "i1"}).status_code == 200
        assert model.calls == []
        model.open.set()
    assert metric(client, "exrec_requests_total", route=route, status="200") == 1


def test_work_stops_when_its_client_has_gone(client, model):
    model.open.clear()
    connections = [http.client.HTTPConnection(client.base_url.host, client.base_url.port) for _ in range(3)]
    connections[0].request("POST", "/v1/recommend", json.dumps({"user": "begun", "k": 100}))
    assert model.entered.wait(120)
    connections[1].request("POST", "/v1/recommend", json.dumps({"user": "waiting", "k": 100}))
    connections[2].request("POST", "/v1/explain", json.dumps({**PAIR, "user": "waiting"}))
    wait_until(lambda: in_progress(client) == 3)
    for connection in connections:
        connection.close()
    wait_until(lambda: in_progress(client) == 0)
    model.open.set()
    assert client.post("/v1/explain", json=PAIR).status_code == 200
    assert model.calls == [["begun"] * NETWORK_TURN, ["u0"]]
    assert metric(client, "exrec_requests_total", route="/v1/recommend", status="499") == 2


def test_a_full_server_turns_requests_away_while_health_checks_pass(client, model, monkeypatch):
    monkeypatch.setattr(scheduling, "MAX_IN_PROGRESS", 4)
    model.open.clear()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        try:
            calls = [pool.submit(client.post, "/v1/explain", json=PAIR)]
            assert model.entered.wait(120)
            calls += [pool.submit(client.post, "/v1/explain", json=PAIR) for _ in range(3)]
            wait_until(lambda: in_progress(client) == 4)
            assert {client.post(route, json={"item": "i1"}).status_code for route in OF_THE_INDEX} == {503}
            refused = client.post("/v1/explain", json=PAIR)
            assert client.get("/healthz").json() == {"status": "ok"}
        finally:
            model.open.set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert [call.result().status_code for call in calls] == [200] * 4
    assert model.batches == [1, 3]
