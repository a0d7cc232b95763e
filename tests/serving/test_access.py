"""Every server here is on loopback. Other addresses are only put to the decision."""

import re

import httpx
import pytest

from exrec_jax import serve
from exrec_jax.serving.access import KEY_VARIABLE, Access, host_name, read_key
from exrec_jax.system.errors import InputError
from tests.serving.fakes import FakeExplainer, client_of, fake_app, metric, serving

KEY = "0123456789abcdef"
PAGE_DATA = ["/page/search/user", "/page/any/user", "/page/identify/user", "/page/history"]


@pytest.fixture(scope="module")
def client():
    with client_of(fake_app(FakeExplainer(), Access(["shop.test", "*.inner.test"], KEY))) as client:
        yield client


@pytest.fixture(scope="module")
def data_routes(client):
    paths = client.get("/openapi.json").json()["paths"]
    public = [(method, path) for path in paths if path.startswith("/v1/") for method in paths[path]]
    assert len(public) >= 5
    return public + [("post", path) for path in PAGE_DATA]


@pytest.mark.parametrize(
    "host", ["localhost", "LocalHost:80", "127.0.0.1:1", "[::1]:8000", "shop.test", "a.inner.test"]
)
def test_its_own_names_and_those_it_is_told_are_answered(client, host):
    assert client.get("/v1/info", headers={"Host": host, "Authorization": f"Bearer {KEY}"}).json()["id"] == "first"


@pytest.mark.parametrize("host", ["other.test:8000", "localhost.other.test", "www.shop.test", "a{b.test", "", "[::2]"])
def test_another_name_gets_the_cure_and_only_the_health_check(client, data_routes, host):
    headers = {"Host": host, "X-Forwarded-Host": "localhost", "Authorization": f"Bearer {KEY}"}
    for method, path in [*data_routes, ("get", "/"), ("get", "/metrics"), ("get", "/openapi.json")]:
        response = client.request(method, path, headers=headers)
        assert response.status_code == 400
        assert re.search(f"{re.escape(repr(host))}.*--allow-host", response.json()["detail"])
    assert client.get("/healthz", headers={"Host": host}).status_code == 200


def test_by_default_it_answers_to_the_address_that_it_was_reached_at_and_to_no_other_name():
    with serving(fake_app(FakeExplainer()), "127.0.0.2") as address, httpx.Client(trust_env=False) as client:
        assert client.get(f"{address}/v1/info").status_code == 200
        assert client.get(f"{address}/v1/info", headers={"Host": "shop.test"}).status_code == 400


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        (b"", "needs a key"),
        (KEY.encode(), "needs a key"),
        (f"Bearer {KEY[:-1]}".encode(), "is wrong"),
        (f"Bearer {KEY}0".encode(), "is wrong"),
        ("Bearer schlüssel".encode(), "is wrong"),
    ],
)
def test_no_data_is_given_without_the_key(client, data_routes, header, reason):
    before = metric(client, "exrec_requests_total", route="/v1/explain", status="401")
    for method, path in data_routes:
        response = client.request(method, path, headers={"Authorization": header})
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert re.search(f"{reason}.*Authorization: Bearer", response.json()["detail"])
        assert KEY not in response.text
    assert metric(client, "exrec_requests_total", route="/v1/explain", status="401") == before + 1


def test_what_holds_no_data_needs_no_key_and_openapi_tells_which_is_which(client):
    assert {client.get(path).status_code for path in ("/healthz", "/metrics", "/", "/page/main.js")} == {200}
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        assert all(("security" in method) == path.startswith("/v1/") for method in methods.values())


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.7", "2001:db8::7"])
def test_any_address_but_loopback_needs_a_key_or_a_word_that_a_proxy_checks(address):
    with pytest.raises(InputError, match=f"{KEY_VARIABLE}.*--key-file.*--proxy-authenticates"):
        Access(hosts=["shop.test"]).check_address(address)
    for access, allowed in [(Access(key=KEY), address), (Access(proxy_authenticates=True), address), (Access(), "::1")]:
        access.check_address(allowed)


def test_the_command_puts_its_address_to_that_decision_before_it_opens_the_run(monkeypatch, capsys):
    asked, decide = [], Access.check_address
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    monkeypatch.setattr(Access, "check_address", lambda self, own: (asked.append(own), decide(self, "192.0.2.7")))
    for flags, reason in [([], "needs a key"), (["--proxy-authenticates"], "no-such-run")]:
        assert serve.main(["no-such-run", "--host", "localhost", "--port", "0", *flags]) == 2
        assert reason in capsys.readouterr().err
    assert asked == ["127.0.0.1"] * 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_key_file_is_read_however_it_was_saved_and_comes_before_the_variable(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv(KEY_VARIABLE, KEY[::-1])
    (tmp_path / "key").write_bytes(f"{KEY} \r\n".encode(encoding))
    assert (read_key(str(tmp_path / "key")), read_key(None)) == (KEY, KEY[::-1])


@pytest.mark.parametrize("key", ["", "\n", "secret", f"{KEY}\n{KEY}", "é" * 16])
def test_an_empty_or_weak_key_is_refused(monkeypatch, key):
    monkeypatch.setenv(KEY_VARIABLE, key)
    with pytest.raises(InputError, match=f"{KEY_VARIABLE} must be one word of at least 16"):
        read_key(None)


def test_a_key_given_in_place_of_its_file_is_not_repeated():
    with pytest.raises(InputError, match="Name a file that holds the key") as error:
        read_key(KEY)
    assert KEY not in str(error.value)


def test_a_host_is_taken_as_a_browser_sends_it():
    given = ["Shop.Test", "exrec_api", "*.shop.test", "192.0.2.7", "2001:DB8:0::7", "[::1]"]
    assert list(map(host_name, given)) == [
        "shop.test",
        "exrec_api",
        "*.shop.test",
        "192.0.2.7",
        "[2001:db8::7]",
        "[::1]",
    ]


@pytest.mark.parametrize("given", ["", "https://shop.test", "shop.test:8000", "a.test,b.test", "shop.*", "bücher.test"])
def test_a_host_that_could_never_match_is_refused(given):
    with pytest.raises(InputError, match="without a scheme, port or path"):
        host_name(given)
