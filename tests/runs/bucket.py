"""A stand-in for Cloud Storage on loopback: the part of its JSON API that gcsfs and TensorStore use.

It plays one flat bucket, so a folder exists only while an object lies under it.
"""

import base64
import contextlib
import hashlib
import http.server
import itertools
import json
import os
import re
import threading
import urllib.parse

BUCKET = "stand-in"
_ROUTE = re.compile(rf"(/download|/upload)?/storage/v1/b/{BUCKET}(/o)?/?(.*)")
_OBJECT = re.compile(rf"(.*?)(?:/(moveTo|rewriteTo/b/{BUCKET})/o/(.*))?")
_MISSING = 404, {"error": {"code": 404, "message": "No such object"}}


class Bucket(http.server.ThreadingHTTPServer):
    """`strays` lists every request that was not for the bucket, such as one for credentials or through the proxy."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.objects, self.strays, self.turn = {}, [], threading.Lock()
        self._uploads, self._numbers = {}, itertools.count(1)

    def environment(self):
        """Leads every client to this server, and keeps each from looking for credentials anywhere else."""
        address = f"http://{self.host}"
        foreign = re.compile(r"(GOOGLE|GCE|GCS|CLOUDSDK|FSSPEC|TENSORSTORE|STORAGE).*|.*_proxy", re.IGNORECASE)
        return {name: value for name, value in os.environ.items() if not foreign.fullmatch(name)} | {
            "STORAGE_EMULATOR_HOST": address,
            "FSSPEC_GCS": '{"token": "anon"}',
            "GCSFS_NO_TELEMETRY": "1",
            "NO_GCE_CHECK": "true",
            "EPATH_USE_TF": "0",
            "TENSORSTORE_GCS_HTTP_URL": address,
            "TENSORSTORE_GCS_HTTP_VERSION": "1.1",
            "TENSORSTORE_GCS_BACKEND": "gcs",
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "stand-in",
            # Orbax's Storage Control client ignores emulators. Without this file it cannot be made.
            "GOOGLE_APPLICATION_CREDENTIALS": os.path.join(os.devnull, "none.json"),
            **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"), self.host),
            **dict.fromkeys(("http_proxy", "https_proxy", "grpc_proxy"), address),
            "no_proxy": "127.0.0.1,localhost",
        }

    def names(self, prefix):
        with self.turn:
            return sorted(name.removeprefix(prefix) for name in self.objects if name.startswith(prefix))

    def read(self, name):
        return self.objects[name][0]

    def put(self, name, data):
        self.objects[name] = data, str(next(self._numbers))
        return self._describe(name)

    def _describe(self, name):
        data, generation = self.objects[name]
        return {
            **{"kind": "storage#object", "bucket": BUCKET, "name": name, "size": str(len(data))},
            **{"generation": generation, "metageneration": "1"},
            **dict.fromkeys(("timeCreated", "updated"), "2026-01-01T00:00:00.000Z"),
            "md5Hash": base64.b64encode(hashlib.md5(data).digest()).decode(),
        }

    def answer(self, method, target, headers, body):
        url = urllib.parse.urlsplit(target)
        query = dict(urllib.parse.parse_qsl(url.query))
        if url.netloc or not (route := _ROUTE.fullmatch(url.path)):
            self.strays.append(f"{method} {target}")
            return _MISSING
        if not route[2]:
            return 200, {"kind": "storage#bucket", "name": BUCKET}
        if route[1] == "/upload":
            return self._upload(query, headers, body)
        if not route[3]:
            return 200, self._list(query.get("prefix", ""), query.get("delimiter"))
        name, verb, copy = (urllib.parse.unquote(part or "") for part in _OBJECT.fullmatch(route[3]).groups())
        if self._unmet(name, query) and name in self.objects:
            return 412, {"error": {"code": 412, "message": "Precondition Failed"}}
        if name not in self.objects or query.get("generation", self.objects[name][1]) != self.objects[name][1]:
            return _MISSING
        if verb == "moveTo":
            return 200, self.put(copy, self.objects.pop(name)[0])
        if copy:
            return 200, {"done": True, "resource": self.put(copy, self.read(name))}
        if method == "DELETE":
            del self.objects[name]
            return 204, b""
        if query.get("ifGenerationNotMatch") == self.objects[name][1]:
            return 304, b""
        return (
            self._download(name, headers.get("Range")) if query.get("alt") == "media" else (200, self._describe(name))
        )

    def _unmet(self, name, query):
        return query.get("ifGenerationMatch") not in (None, self.objects.get(name, (b"", "0"))[1])

    def _list(self, prefix, delimiter):
        names = sorted(name for name in self.objects if name.startswith(prefix))
        deeper = {
            name: name.index(delimiter, len(prefix)) for name in names if delimiter and delimiter in name[len(prefix) :]
        }
        items = [self._describe(name) for name in names if name not in deeper]
        return {
            "kind": "storage#objects",
            "items": items,
            "prefixes": sorted({n[: at + 1] for n, at in deeper.items()}),
        }

    def _download(self, name, wanted):
        data, generation = self.objects[name]
        headers = {"x-goog-generation": generation, "x-goog-metageneration": "1"}
        if not wanted:
            return 200, data, headers
        first, last = wanted.removeprefix("bytes=").split("-")
        start = int(first) if first else max(len(data) - int(last), 0)
        part = data[start : int(last) + 1 if first and last else None]
        if not part:
            return 416, {"error": {"code": 416, "message": "Requested range not satisfiable"}}
        return 206, part, headers | {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(data)}"}

    def _upload(self, query, headers, body):
        if "upload_id" in query:
            name, earlier = self._uploads.pop(query["upload_id"])
            body = earlier + body
            if headers.get("Content-Range", "").endswith("/*"):
                self._uploads[query["upload_id"]] = name, body
                return 308, b"", {"Range": f"bytes=0-{len(body) - 1}"}
        elif query["uploadType"] == "resumable":
            self._uploads[number := str(next(self._numbers))] = json.loads(body)["name"], b""
            return 200, b"", {"Location": f"http://{self.host}/upload/storage/v1/b/{BUCKET}/o?upload_id={number}"}
        elif query["uploadType"] == "multipart":
            boundary = re.search(r'boundary="?([^";]+)', headers["Content-Type"])[1].encode()
            parts = re.split(rb"(?:\r?\n)?--" + re.escape(boundary), body)[1:3]
            about, body = (re.split(rb"\r?\n\r?\n", part, maxsplit=1)[1] for part in parts)
            name = json.loads(about)["name"]
        else:
            name = query["name"]
        if self._unmet(name, query):
            return 412, {"error": {"code": 412, "message": "Precondition Failed"}}
        return 200, self.put(name, body)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _handle(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.turn:
            status, content, *headers = self.server.answer(self.command, self.path, self.headers, body)
        raw = isinstance(content, bytes)
        content = content if raw else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/octet-stream" if raw else "application/json")
        self.send_header("Content-Length", str(len(content)))
        for name, value in dict(*headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = do_CONNECT = _handle

    def handle(self):
        with contextlib.suppress(ConnectionError):  # gcsfs races requests and hangs up on the losers.
            super().handle()

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving_bucket():
    with Bucket() as bucket:
        threading.Thread(target=bucket.serve_forever, daemon=True).start()
        try:
            yield bucket
        finally:
            bucket.shutdown()
