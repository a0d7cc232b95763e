import csv
import dataclasses
import functools
import json
import os
import subprocess
import sys

import httpx
import pyarrow.parquet as pq
import pytest

import exrec_jax

pytestmark = pytest.mark.xdist_group("release")
PAPERS = ["diffusion", "cvae"]
RUNS = ["grounded", *PAPERS]
TYPES = {"text": str, "rating": float, "evidence": list, "cold_start": bool, "quote": bool}


@pytest.fixture(scope="module")
def explainers(shared_copy):
    return functools.cache(lambda name: exrec_jax.load(shared_copy / name))


def assert_old_fields(answer):
    assert all(isinstance(answer[field], kind) for field, kind in TYPES.items()), answer
    assert all(isinstance(sentence, str) for sentence in answer["evidence"])


def assert_as_released(run, answer, old):
    """A grounded run may choose other words, and a network's evidence is now at most the sentence that it quotes."""
    assert_old_fields(answer)
    assert answer["rating"] == pytest.approx(old["rating"], abs=2e-3)
    for field in ["cold_start"] if run == "grounded" else ["text", "quote", "cold_start"]:
        assert answer[field] == old[field], field
    assert run == "grounded" or answer["evidence"] in ([], old["evidence"][:1])


def unreviewed(folder, user):
    """The items outside the user's training rows, which is all that a format-1 run is sure to know."""
    rows = pq.read_table(folder / "corpus" / "train.parquet").to_pylist()
    return {row["item"] for row in rows} - {row["item"] for row in rows if row["user"] == user}


@pytest.mark.parametrize("run", RUNS)
def test_a_stored_run_knows_its_users_and_items(run, explainers, recorded):
    explainer = explainers(run)
    assert isinstance(explainer, exrec_jax.Explainer)
    assert explainer.users == recorded["runs"][run]["users"]
    assert explainer.items == recorded["runs"][run]["items"]


@pytest.mark.parametrize("run", RUNS)
def test_a_stored_run_explains_as_it_did(run, explainers, recorded):
    for case in recorded["runs"][run]["answers"]:
        answer = explainers(run).explain(**case["request"])
        assert isinstance(answer, exrec_jax.Explanation)
        assert_as_released(run, dataclasses.asdict(answer), case["answer"])


@pytest.mark.parametrize("run", RUNS)
def test_a_batch_of_dicts_and_tuples_is_answered_in_order(run, explainers, recorded):
    cases = recorded["runs"][run]["answers"][:4]
    dicts = [case["request"] for case in cases]
    tuples = [tuple(map(request.get, ("user", "item", "rating", "keywords"))) for request in dicts]
    for answer, case in zip(explainers(run).explain_batch(iter(dicts + tuples)), cases * 2, strict=True):
        assert_as_released(run, dataclasses.asdict(answer), case["answer"])


@pytest.mark.parametrize("run", RUNS)
def test_an_unknown_item_is_a_cold_start(run, explainers, recorded):
    answer = explainers(run).explain("u0", "unheard-of")
    assert answer.cold_start
    assert answer.evidence == []
    assert answer.rating == pytest.approx(recorded["runs"][run]["unknown_item"]["rating"], abs=2e-3)


@pytest.mark.parametrize("run", RUNS)
def test_recommend_offers_k_explained_items_that_were_not_reviewed(run, explainers, shared_copy):
    offers = explainers(run).recommend("u3", k=3)
    assert len({offer.item for offer in offers}) == len(offers) == 3
    assert {offer.item for offer in offers} <= unreviewed(shared_copy, "u3")
    for offer in offers:
        assert isinstance(offer, exrec_jax.Explanation)
        assert_old_fields(dataclasses.asdict(offer))
    assert [offer.cold_start for offer in explainers(run).recommend("stranger")] == [True] * 5


def test_bad_input_raises_input_error(explainers, tmp_path):
    with pytest.raises(exrec_jax.InputError):
        exrec_jax.load(tmp_path)
    with pytest.raises(exrec_jax.InputError):
        explainers("grounded").explain("u0", "pack0", rating=9)
    with pytest.raises(exrec_jax.InputError):
        explainers("grounded").recommend("u0", 0)


@pytest.mark.parametrize("run", RUNS)
def test_load_takes_new_values_for_the_keys_that_it_could_change(run, shared_copy, interface, recorded):
    old = interface["configs"][f"small_{run}"]
    settings = {key: old[key] for key in old if key.startswith(("decode.", "grounding.quote", "model.sample_prior"))}
    settings |= {"decode.beam_size": 2, "decode.sampler": "sample", "decode.guidance": 0.25}
    if run == "grounded":
        settings["grounding.quote"] = False
    assert exrec_jax.load(str(shared_copy / run), settings=settings).items == recorded["runs"][run]["items"]


def test_the_explain_command_prints_the_old_answers(exrec, here, recorded):
    cases = [case for case in recorded["runs"]["cvae"]["answers"] if "keywords" not in case["request"]][:4]
    request, old = cases[-1]["request"], cases[-1]["answer"]
    flags = " ".join(f"--{key} {value}" for key, value in request.items())
    assert_as_released("cvae", json.loads(exrec(f"explain cvae {flags} --json")), old)
    with open(here / "requests.csv", "w", newline="") as file:
        table = csv.DictWriter(file, ["user", "item", "rating", "keywords"])
        table.writeheader()
        table.writerows(case["request"] for case in cases)
    for line, case in zip(exrec("explain cvae --requests requests.csv").splitlines(), cases, strict=True):
        answer = json.loads(line)
        assert (answer["user"], answer["item"]) == (case["request"]["user"], case["request"]["item"])
        assert_as_released("cvae", answer, case["answer"])


@pytest.fixture(scope="module")
def server(shared_copy, tmp_path_factory):
    """Serves the grounded run, with no pretrained model in the cache and none to be had."""
    scratch = tmp_path_factory.mktemp("server")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(scratch), "HF_HUB_CACHE": str(scratch)}
    command = [sys.executable, "-m", "exrec_jax.serve", shared_copy / "grounded", "--host", "127.0.0.1", "--port", "0"]
    with (
        open(scratch / "log", "w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=os.environ | offline, text=True) as process,
    ):
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:"), (scratch / "log").read_text()
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                yield client
        finally:
            process.kill()


def test_the_server_has_its_old_routes(server, interface):
    paths = server.get("/openapi.json").json()["paths"]
    for path, methods in interface["routes"].items():
        assert set(methods) <= set(paths[path])
    assert server.get("/healthz").json()["status"] == "ok"
    assert server.get("/").headers["content-type"].startswith("text/html")


def test_the_server_describes_the_run(server, interface):
    info, old = server.get("/v1/info").json(), interface["info"]
    assert {key: type(info[key]) for key in old} == {key: type(value) for key, value in old.items()}
    for key in old.keys() - {"version", "model"}:
        assert info[key] == old[key], key


def test_the_server_explains_with_no_download(server, recorded):
    answers = []
    for case in recorded["runs"]["grounded"]["answers"]:
        answers.append(server.post("/v1/explain", json=case["request"]).raise_for_status().json())
        assert_as_released("grounded", answers[-1], case["answer"])
    assert any(answer["text"] and answer["evidence"] for answer in answers)


def test_the_server_recommends(server, shared_copy):
    offers = server.post("/v1/recommend", json={"user": "u3", "k": 3}).raise_for_status().json()["recommendations"]
    assert len({offer["item"] for offer in offers}) == len(offers) == 3
    assert {offer["item"] for offer in offers} <= unreviewed(shared_copy, "u3")
    for offer in offers:
        assert_old_fields(offer)


@pytest.mark.parametrize(("body", "status"), [("{", 400), ('{"user": "u0"}', 422)])
def test_the_server_refuses_with_a_detail(server, body, status):
    refusal = server.post("/v1/explain", content=body)
    assert refusal.status_code == status
    assert isinstance(refusal.json()["detail"], str)
