import concurrent.futures
import gc
import json
import shutil
import signal
import subprocess
import sys
import threading
import weakref

import httpx
import pytest

from exrec_jax.serving.access import Access
from exrec_jax.serving.app import make_app
from exrec_jax.serving.live_run import LiveRun, open_run
from tests.serving import shop
from tests.serving.fakes import FakeExplainer, client_of, fake_run, metric, wait_until

pytestmark = pytest.mark.xdist_group("shop")


def id_of(run):
    return json.loads((run / "manifest.json").read_text())["id"]


def test_sighup_takes_up_the_run_that_the_link_names_and_drops_no_request(shop_run, tmp_path):
    old, new, link = shutil.copytree(shop_run, tmp_path / "old"), shop.train(tmp_path, "Ann"), tmp_path / "live"
    link.symlink_to(old)
    command = [sys.executable, "-m", "exrec_jax.serve", link, "--port", "0", "--no-page", "--access-log"]
    done, knew_ann = threading.Event(), []

    def keep_asking():
        while not done.is_set():
            answer = client.post("/v1/explain", json={"user": "Ann", "item": "kettle"}).raise_for_status()
            knew_ann.append(not answer.json()["new_user"])

    def switch_to(run, outcome):
        link.unlink()
        link.symlink_to(run)
        process.send_signal(signal.SIGHUP)
        wait_until(lambda: metric(client, "exrec_reloads_total", outcome=outcome) == 1)
        return client.get("/v1/info").json()["id"]

    with (
        open(tmp_path / "log", "w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
        concurrent.futures.ThreadPoolExecutor(1) as pool,
    ):
        try:
            with httpx.Client(base_url=process.stdout.readline().strip(), timeout=120, trust_env=False) as client:
                shutil.rmtree(old)
                asking = pool.submit(keep_asking)
                wait_until(lambda: knew_ann or asking.done())
                assert switch_to(tmp_path / "nothing", "failed") == id_of(shop_run)
                assert client.post("/v1/recommend", json={"user": "Ann", "keywords": "plates"}).status_code == 200
                assert switch_to(new, "loaded") == id_of(new) != id_of(shop_run)
                wait_until(lambda: not knew_ann[-1] or asking.done())
                done.set()
                asking.result()
                assert {client.get(path).status_code for path in ("/", "/page/search/user")} == {404}
        finally:
            done.set()
            process.terminate()
    assert knew_ann[0]
    assert knew_ann == sorted(knew_ann, reverse=True)
    text = (tmp_path / "log").read_text()
    assert f"Still serving the run {id_of(shop_run)}, since the new one did not load" in text
    assert text.count('"path": "/v1/explain"') == len(knew_ann)
    assert "Traceback" not in text


def test_a_list_in_progress_is_finished_by_the_run_that_began_it():
    old, new = FakeExplainer(), FakeExplainer()
    live = LiveRun(iter([fake_run(old), fake_run(new, "second")]).__next__)
    with client_of(make_app(live, Access())) as client, concurrent.futures.ThreadPoolExecutor(1) as pool:
        old.open.clear()
        call = pool.submit(client.post, "/v1/recommend", json={"user": "u0", "k": 30})
        assert old.entered.wait(120)
        live.reload()
        old.open.set()
        assert len(call.result().json()["recommendations"]) == sum(old.batches) == 30
        assert (new.calls, client.get("/v1/info").json()["id"]) == ([], "second")


def test_a_replaced_run_leaves_memory_at_once(shop_run):
    live = LiveRun(lambda: open_run(str(shop_run), None))
    with client_of(make_app(live, Access())) as client:
        client.post("/v1/recommend", json={"user": "Ann", "keywords": "plates"}).raise_for_status()
        claims = weakref.ref(live.current.explainer.answerer.chooser)
        gc.disable()
        try:
            live.reload()
            assert claims() is None
        finally:
            gc.enable()
