import dataclasses
import http.client
import json
import socket

import pytest

from exrec_jax.recommender.answers import Explanation
from exrec_jax.serving import messages as reading
from tests.serving.fakes import FakeExplainer, client_of, fake_app, opinions

PAIR = {"user": "u0", "item": "i1"}


@pytest.fixture(scope="module")
def client():
    with client_of(fake_app(FakeExplainer())) as client:
        yield client


def test_explain_returns_the_fields_of_an_explanation(client):
    answer = client.post("/v1/explain", json={**PAIR, "rating": 2, "keywords": ["pool"]}).json()
    assert answer == dataclasses.asdict(Explanation("u0 i1 pool", 2.0, ["the pool was warm"], False, False))


def test_explain_needs_no_user_and_takes_a_language(client):
    assert client.post("/v1/explain", json={"item": "i1", "language": "de-AT"}).json()["text"] == "i1 de"


def test_highlights_are_those_of_python(client):
    answer = client.post("/v1/highlights", json={"item": "i1", "language": "de"}).json()
    assert answer == dataclasses.asdict(FakeExplainer().highlights("i1", "de"))


@pytest.mark.parametrize("limit", [1, 5, 12, 100])
def test_following_the_pages_gives_each_mention_once(client, limit):
    asked, found, offset = {"item": "i1", "topic": "room", "stance": "complaint", "limit": limit}, [], 0
    while offset is not None:
        page = client.post("/v1/mentions", json={**asked, "offset": offset}).json()
        assert (page["total"], len(page["mentions"])) == (12, min(limit, 12 - offset))
        assert page["mentions"]
        found, offset = found + page["mentions"], page["next_offset"]
    assert found == list(map(dataclasses.asdict, opinions("room", "complaint")))


def test_whole_numbers_are_ids_and_the_content_type_does_not_matter(client):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = client.post("/v1/explain", content='{"user": 7, "item": "Ünï"}', headers=headers).json()
    assert (answer["text"], answer["cold_start"]) == ("7 Ünï", True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_body_may_be_saved_as_windows_saves_it(client, encoding):
    body = '{"user": "Zoë",\r\n "item": "i1"}\r\n'.encode(encoding)
    assert client.post("/v1/explain", content=body).json()["text"] == "Zoë i1"


def test_recommend_returns_k_explained_items(client):
    best = client.post("/v1/recommend", json={"user": "u1", "k": 2}).json()["recommendations"]
    assert [(entry["item"], entry["text"]) for entry in best] == [("i0", "u1 i0"), ("i1", "u1 i1")]


@pytest.mark.parametrize(
    ("route", "body", "status", "reason"),
    [
        ("explain", b"", 400, "not JSON"),
        ("explain", b"user=u0", 400, "not JSON"),
        ("explain", b'{"user": "\xff", "item": "i"}', 400, "UTF-8"),
        ("explain", b'{"user": "\\ud800", "item": "i"}', 400, "not JSON"),
        pytest.param("explain", b"[" * 20_000, 400, "not JSON", id="nested"),
        ("explain", [PAIR], 422, "one JSON object"),
        ("explain", {"user": "u0"}, 422, "'item' is missing"),
        ("explain", {**PAIR, "user": ""}, 422, "must be an ID"),
        ("explain", {**PAIR, "user": True}, 422, "must be an ID"),
        ("explain", {**PAIR, "item": 1.5}, 422, "must be an ID"),
        ("explain", {**PAIR, "keyword": ["pool"]}, 422, "Did you mean 'keywords'"),
        ("explain", {**PAIR, "keywords": [1]}, 422, "'keywords' must be a list"),
        ("explain", {**PAIR, "keywords": ["a"] * 17}, 422, "at most 16"),
        ("explain", {**PAIR, "rating": "4"}, 422, "must be a number"),
        ("explain", {**PAIR, "rating": float("nan")}, 422, "must be a number"),
        ("explain", {**PAIR, "rating": 10**400}, 422, "must be a number"),
        ("explain", {**PAIR, "rating": 11}, 422, "off the scale"),
        ("explain", {**PAIR, "language": "German"}, 422, "two-letter code"),
        ("highlights", {}, 422, "'item' is missing"),
        ("highlights", PAIR, 422, "no field 'user'"),
        ("mentions", {"item": "i1", "stance": "complaints"}, 422, "'praise' or 'complaint'"),
        ("mentions", {"item": "i1", "offset": -1}, 422, "from 0 up"),
        ("mentions", {"item": "i1", "limit": 101}, 422, "from 1 to 100"),
        ("recommend", {"user": "u0", "k": 0}, 422, "from 1 to 100"),
        ("recommend", {"user": "u0", "k": 101}, 422, "from 1 to 100"),
        ("recommend", {"user": ""}, 422, "must be an ID"),
        ("recommend", {"k": 3}, 422, "'user' is missing"),
        ("recommend", {"user": "u0", "exclude": "i1"}, 422, "'exclude' must be a list"),
        ("recommend", {"user": "u0", "liked": [None]}, 422, "'liked' must be a list"),
        ("recommend", {"user": "u0", "liked": [""]}, 422, "item in liked must be an ID"),
        ("recommend", {"user": "u0", "candidates": [1] * 10_001}, 422, "at most 10,000"),
        ("recommend", {"user": "u0", "order": "best"}, 422, "'relevance' or 'rating'"),
        ("recommend", {"user": "u0", "include_reviewed": "no"}, 422, "true or false"),
        ("recommend", {"user": "u0", "rating": 5}, 422, "no field 'rating'"),
    ],
)
def test_a_bad_request_gets_a_reason(client, route, body, status, reason):
    response = client.post(f"/v1/{route}", content=body if isinstance(body, bytes) else json.dumps(body))
    assert response.status_code == status
    assert reason in response.json()["detail"]


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("extra", "status"), [(0, 200), (1, 413)])
@pytest.mark.parametrize(
    ("route", "fields", "limit"),
    [("explain", PAIR, 2**16), ("mentions", {"item": 1}, 2**16), ("recommend", {"user": 1}, 2**22)],
)
def test_the_body_size_is_limited(client, chunked, extra, status, route, fields, limit):
    body = json.dumps(fields).ljust(limit + extra).encode()
    chunks = (body[start : start + 10_000] for start in range(0, len(body), 10_000))
    assert client.post(f"/v1/{route}", content=chunks if chunked else body).status_code == status


@pytest.mark.parametrize(("length", "status"), [(10**12, 413), (10, 408)])
def test_a_body_that_is_promised_and_never_sent_is_refused(client, monkeypatch, length, status):
    monkeypatch.setattr(reading, "MAX_UPLOAD_SECONDS", 0.05)
    connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port, timeout=120)
    connection.request("POST", "/v1/explain", headers={"Content-Length": str(length)})
    assert connection.getresponse().status == status
    connection.close()


def test_a_fault_in_the_model_fails_one_request_and_shows_no_internals(client):
    response = client.post("/v1/explain", json={**PAIR, "user": "crash"})
    assert response.status_code == 500
    assert "inner detail" not in response.json()["detail"]
    assert client.post("/v1/explain", json=PAIR).status_code == 200


def test_a_health_check_may_be_a_head_request(client):
    response = client.head("/healthz")
    assert (response.status_code, response.content) == (200, b"")


def test_endless_headers_are_refused(client):
    with socket.create_connection((client.base_url.host, client.base_url.port), 120) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\nCookie: ".ljust(65 * 1024, b"a"))
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_openapi_describes_the_public_routes_and_no_page_needs_a_cdn(client):
    schema = client.get("/openapi.json").json()
    assert set(schema["paths"]) == {"/healthz", "/metrics"} | {
        f"/v1/{name}" for name in ("explain", "recommend", "similar", "highlights", "mentions", "info")
    }
    body = schema["paths"]["/v1/explain"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert (list(body["properties"]), body["required"]) == (
        ["user", "item", "rating", "keywords", "language"],
        ["item"],
    )
    fields = [field.name for field in dataclasses.fields(Explanation)]
    assert list(schema["components"]["schemas"]["Explanation"]["properties"]) == fields
    assert client.get("/docs").status_code == client.get("/redoc").status_code == 404
