"""Starts the service: takes the port, loads and warms the run, then listens."""

import contextlib
import dataclasses
import errno
import gc
import logging
import socket
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import uvicorn
from fastapi import FastAPI

from exrec_jax.serving.access import Access, host_name
from exrec_jax.serving.app import make_app
from exrec_jax.serving.live_run import LiveRun, hangups, open_run
from exrec_jax.system.errors import InputError

# NumPy and Arrow give up the interpreter's lock many times in one answer. Beside a thread that ranks or reloads, each
# time would cost the default 5 ms.
_SWITCH_SECONDS = 0.0002
_log = logging.getLogger(__name__)


def serve(
    run: str, host: str, port: int, settings: Mapping[str, Any], access: Access, *, access_log: bool, page: bool
) -> None:
    # Bound first, so that a taken port is reported at once; listening last, so that no client waits on the compiler.
    with bind(host, port) as listener, hangups() as signals:
        address, port = listener.getsockname()[:2]
        access.check_address(address)
        access = dataclasses.replace(access, hosts=[host_name(host), host_name(address), *access.hosts])
        live = LiveRun(lambda: open_run(run, settings))
        app = make_app(live, access, access_log, page)
        live.reload_on(signals)
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.collect()  # Loading has made a full collection due, which would otherwise stall an early request.
        with _address_errors(host, port):
            listener.listen()
        print(f"http://{host_name(address)}:{port}", flush=True)
        _log.info("Ready. Press Ctrl+C to stop.")
        make_server(app).run([listener])


def open_app(run: str, settings: Mapping[str, Any] | None = None) -> FastAPI:
    return make_app(LiveRun(lambda: open_run(run, settings)), Access())


def make_server(app: FastAPI) -> uvicorn.Server:
    quiet: dict[str, Any] = {"log_level": "warning", "access_log": False, "use_colors": False}
    # Left to itself, uvicorn takes httptools if that is installed, and then sets no limit on the size of headers.
    return uvicorn.Server(uvicorn.Config(app, http="h11", loop="asyncio", ws="none", server_header=False, **quiet))


@contextlib.contextmanager
def bind(host: str, port: int) -> Iterator[socket.socket]:
    if not 0 <= port <= 65535:
        raise InputError(f"There is no port {port}. Give --port a number from 1 to 65535, or 0 for a free one.")
    with _address_errors(host, port):
        # asyncio turns off Nagle's delay only on a socket that names TCP as its protocol.
        choices = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
        family, kind, protocol, _, address = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
    with socket.socket(family, kind, protocol) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with _address_errors(host, port):
            listener.bind(address)
        yield listener


@contextlib.contextmanager
def _address_errors(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise InputError(
                f"Port {port} is in use on {host}. Stop the program that holds it, or choose another with --port."
            ) from error
        raise InputError(
            f"Cannot listen on {host!r}, port {port}: {error}. Give --host an address of this machine, such as "
            "127.0.0.1, and --port a number from 1024 up."
        ) from error
