import json
import logging

import pytest

from tests.serving.fakes import FakeExplainer, client_of, fake_app, metric

PAIR = {"user": "a-private-id", "item": "i1"}


def test_metrics_count_requests_and_answers_and_no_client_can_add_a_series():
    with client_of(fake_app(FakeExplainer())) as client:
        client.post("/v1/explain", json=PAIR)
        client.post("/v1/explain", json={})
        client.post("/v1/explain", json={**PAIR, "user": "crash"})
        client.post("/v1/recommend", json={"user": "u0", "k": 3})
        client.get("/a-private-id")
        client.post("/page/search/a-private-id", json={})
        for status in ("200", "422", "500"):
            assert metric(client, "exrec_requests_total", route="/v1/explain", status=status) == 1
        assert metric(client, "exrec_requests_total", route="other", status="404") == 1
        assert metric(client, "exrec_request_seconds_count", route="/v1/explain") == 3
        assert metric(client, "exrec_explanations_total", outcome="shown") == 4
        response = client.get("/metrics")
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert 'exrec_explanations_total{outcome="no_support"} 0.0' in response.text
    assert 'exrec_run_info{id="first"' in response.text
    assert "a-private-id" not in response.text


@pytest.mark.parametrize("wanted", [False, True])
def test_the_access_log_has_a_line_for_each_request_and_no_ids(caplog, wanted):
    caplog.set_level(logging.INFO, "exrec_jax")
    with client_of(fake_app(FakeExplainer(), access_log=wanted)) as client:
        client.post("/v1/explain?user=a-private-id", json=PAIR)
        client.get("/x%0Ay%1B[2J")
    messages = [record.getMessage() for record in caplog.records if record.name.startswith("exrec_jax")]
    lines = [(line["method"], line["path"], line["status"]) for line in map(json.loads, messages)]
    assert lines == [("POST", "/v1/explain", 200), ("GET", "/x\ny\x1b[2J", 404)] * wanted
    assert all(message.isprintable() and "a-private-id" not in message for message in messages)
