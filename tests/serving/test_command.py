import concurrent.futures
import dataclasses
import shutil
import signal
import subprocess
import sys

import httpx
import jax
import pytest

import exrec_jax
from exrec_jax import serve
from exrec_jax.config import loading
from exrec_jax.runs.folder import RunFolder
from exrec_jax.serving import server
from tests.serving.fakes import serving


def test_the_command_serves_on_loopback_what_python_answers_and_stops_cleanly(tiny_run, monkeypatch):
    expected = exrec_jax.load(tiny_run)
    user, item = expected.users[1], expected.items[2]
    command = [sys.executable, "-m", "exrec_jax.serve", tiny_run, "--port", "0", "--allow-host", "Shop.Test"]
    monkeypatch.setenv("EXREC_API_KEY", key := "k" * 16)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                assert client.get("/v1/info").status_code == 401
                client.headers.update({"Authorization": f"Bearer {key}", "Host": "shop.test"})
                info = client.get("/v1/info").json()
                answer = client.post("/v1/explain", json={"user": user, "item": item}).json()
        finally:
            process.send_signal(signal.SIGINT)
        log = process.communicate(timeout=120)[1]
    assert answer == dataclasses.asdict(expected.explain(user, item))
    assert (info["model"], info["synthetic"], info["users"]) == ("diffusion", True, len(expected.users))
    assert "Traceback" not in log
    assert key not in log


def test_sighup_at_every_import_does_not_end_the_command(tmp_path):
    program = """
import os, signal, sys
from exrec_jax.__main__ import main
def hang_up(event, details):
    if event == "import" and (details[0].startswith("exrec_jax.system") or "exrec_jax.system" in sys.modules):
        os.kill(os.getpid(), signal.SIGHUP)
sys.addaudithook(hang_up)
sys.exit(main())
"""
    command = [sys.executable, "-c", program, "serve", tmp_path, "--port", "0"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, "is not a run" in ended.stderr) == (2, True)


def test_nothing_is_traced_or_compiled_after_warm_up(tiny_run):
    events = []

    def listen(event, duration, **details):
        if "/compile/" in event:
            events.append(event)

    asked = [("explain", {"user": f"u{n % 12}", "item": f"i{n}", "keywords": ["room"] * (n % 4)}) for n in range(48)]
    asked += [("explain", {"user": "u0", "item": "new", "rating": 3, "keywords": ["no such word"]})]
    asked += [("recommend", {"user": user, "k": k}) for user in ("u0", "new") for k in (1, 5, 100)]
    jax.clear_caches()  # What an earlier test compiled would do the warm-up's work for it.
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        app = server.open_app(str(tiny_run))
        assert events, "the listener must hear the warm-up, or its silence proves nothing"
        events.clear()
        with serving(app) as address, httpx.Client(base_url=address, timeout=120, trust_env=False) as client:

            def ask(pair):
                return client.post(f"/v1/{pair[0]}", json=pair[1]).raise_for_status().json()

            alone = list(map(ask, asked))
            with concurrent.futures.ThreadPoolExecutor(32) as pool:
                together = list(pool.map(ask, asked))
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert events == []
    for one, other in zip(alone[:49], together, strict=False):
        assert other == one | {name: pytest.approx(one[name], abs=1e-4) for name in ("rating", "predicted_rating")}


def test_a_port_in_use_is_reported_before_the_run_is_opened(capsys):
    with server.bind("127.0.0.1", 0) as holder:
        holder.listen()
        port = holder.getsockname()[1]
        assert serve.main(["no-such-run", "--port", str(port)]) == 2
    assert f"Port {port} is in use" in capsys.readouterr().err


@pytest.mark.parametrize(("port", "reason"), [("70000", "There is no port"), ("0", "is not a run")])
def test_a_mistake_exits_with_its_cause(tmp_path, capsys, port, reason):
    assert serve.main([str(tmp_path), "--port", port]) == 2
    assert reason in capsys.readouterr().err


def test_an_oracle_run_is_refused(tiny_run, tmp_path, capsys):
    run = RunFolder(shutil.copytree(tiny_run, tmp_path / "run"))
    run.write_config(loading.changed(run.config(), {"persona.query": "oracle"}))
    assert serve.main([str(run.path), "--port", "0"]) == 2
    assert "persona.query='history'" in capsys.readouterr().err
