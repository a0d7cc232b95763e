"""The real huggingface_hub client against a stand-in for the Hub on this machine."""

import hashlib
import http.server
import json
import os
import socket
import subprocess
import sys
import threading
import urllib.parse

import pytest

COMMIT = "a" * 40
WHOLE = ("config.json", "tokenizer.json", "model.safetensors")
REPOSITORIES = {"open": WHOLE, "gated": WHOLE, "pickled": ("config.json", "tokenizer.json", "pytorch_model.bin")}
FETCH = """
import json, sys
from exrec_jax.nn.pretrained import hub

def outcome(name):
    try:
        return sorted(path.name for path in hub.model_folder(name, "persona.encoder").iterdir())
    except hub.InputError as error:
        return str(error)

print(json.dumps([outcome(name) for name in sys.argv[1:]]))
"""


class FakeHub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        _, name, *rest = f"{urllib.parse.urlsplit(self.path).path}/".removeprefix("/api/models").split("/")[1:]
        if name == "down":
            self.reply(403)
        elif name not in REPOSITORIES:
            self.reply(404, **{"X-Error-Code": "RepoNotFound"})
        elif rest[0] == "tree":
            self.reply(200, [{"type": "file", "path": file, "size": 2, "oid": COMMIT} for file in REPOSITORIES[name]])
        elif rest[0] != "resolve":
            self.reply(200, {"id": f"shop/{name}", "sha": COMMIT, "siblings": []})
        elif name == "gated":
            self.reply(401, **{"X-Error-Code": "GatedRepo"})
        else:
            self.reply(200, {}, ETag=hashlib.sha1(self.path.encode()).hexdigest(), **{"X-Repo-Commit": COMMIT})

    do_HEAD = do_GET

    def reply(self, status, body=None, **headers):
        data = json.dumps(body or {}).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def online():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), FakeHub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def unreachable():
    """A port that we hold and do not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def fetch(home, port, *names):
    kept = {key: value for key, value in os.environ.items() if not key.startswith("HF_") and "proxy" not in key.lower()}
    ours = {"HF_HOME": str(home), "HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HUB_DISABLE_TELEMETRY": "1"}
    done = subprocess.run([sys.executable, "-c", FETCH, *names], env=kept | ours, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_each_refusal_has_its_own_cause_and_cure(tmp_path, online):
    expected = {
        "shop/gated": "is gated. Accept its terms",
        "shop/misspelt": "no public model of that name",
        "shop/pickled": "only PyTorch reads",
        "shop/down": "answered with status 403",
        "./models/gone/": "neither a folder nor",
    }
    for message, cause in zip(fetch(tmp_path, online, *expected), expected.values(), strict=True):
        assert message.startswith("persona.encoder: ") and cause in message


def test_a_half_downloaded_model_is_named_offline_and_completed_online(tmp_path, online, unreachable):
    (cold,) = fetch(tmp_path, unreachable, "shop/open")
    assert all(
        part in cold for part in ("not in the Hugging Face cache", "Check the network", "persona.encoder=lexical")
    )
    assert fetch(tmp_path, online, "shop/open") == fetch(tmp_path, unreachable, "shop/open") == [sorted(WHOLE)]
    next(tmp_path.rglob("snapshots/*/model.safetensors")).unlink()
    assert (
        "only partly in the Hugging Face cache (no model.safetensors)" in fetch(tmp_path, unreachable, "shop/open")[0]
    )
    assert fetch(tmp_path, online, "shop/open") == [sorted(WHOLE)]
