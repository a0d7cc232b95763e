"""Whom the server answers: the names by which it may be called, and the key that a caller must give."""

import dataclasses
import ipaddress
import json
import os
import pathlib
import re
import secrets
from collections.abc import Sequence
from typing import Annotated

from fastapi import Depends, HTTPException, params
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.datastructures import Headers
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from exrec_jax.system.errors import InputError

KEY_VARIABLE = "EXREC_API_KEY"
_SHORTEST_KEY = 16
_MAKE_A_KEY = "`openssl rand -hex 32` makes one."
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")

_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


@dataclasses.dataclass(frozen=True)
class Access:
    """`hosts` are answered besides the server's own names. `key`, if there is one, is asked on any address."""

    hosts: Sequence[str] = ()
    key: str | None = dataclasses.field(default=None, repr=False)
    proxy_authenticates: bool = False

    def check_address(self, address: str) -> None:
        """Refuses to listen where other machines could read customers' data unasked."""
        if not (self.key or self.proxy_authenticates or ipaddress.ip_address(address).is_loopback):
            raise InputError(
                f"Other machines can reach {address}, and could read what each customer reviewed, so it needs a key. "
                f"Put one in ${KEY_VARIABLE}, or in a file that --key-file names; {_MAKE_A_KEY} "
                "If callers can only come through a proxy that has a login, say so with --proxy-authenticates."
            )

    def host_middleware(self, app: ASGIApp) -> ASGIApp:
        """Stops DNS rebinding, where a web page points its own name at this address and then reads the answers."""

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            async def admit(*_: object) -> None:
                await app(scope, receive, send)

            async def refuse(message: Message) -> None:  # In place of Starlette's refusal, which names no cure.
                if message["type"] == "http.response.start":
                    reason = (
                        f"This server does not answer to the host {Headers(scope=scope).get('host', '')[:300]!r}. "
                        "Call it by its address, or start it with --allow-host and that name."
                    )
                    await JSONResponse({"detail": reason}, 400)(scope, receive, send)

            # A load balancer checks health under any name.
            if scope["type"] != "http" or scope["path"] == "/healthz":
                return await admit()
            # The connection's own end, since a server on 0.0.0.0 has every address of the machine.
            names = [*_LOOPBACK_NAMES, _as_in_a_url(scope["server"][0]), *self.hosts]
            await TrustedHostMiddleware(admit, names, www_redirect=False)(scope, receive, refuse)

        return guarded

    def key_dependencies(self) -> list[params.Depends]:
        """What a route that gives data must depend on."""
        expected = (self.key or "").encode()

        async def require_key(given: _Bearer) -> None:
            if given is None or not secrets.compare_digest(given.credentials.encode(), expected):
                reason = (
                    f"{'That key is wrong' if given else 'This server needs a key'}. Send the one that it was started "
                    f"with, from ${KEY_VARIABLE} or --key-file, in the header 'Authorization: Bearer KEY'."
                )
                raise HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})

        return [Depends(require_key)] if self.key else []


def read_key(file: str | None) -> str | None:
    """Returns the key in `file`, or else in the environment. An empty one is an error, and never means "no key"."""
    if file is None:
        source, key = f"${KEY_VARIABLE}", os.environ.get(KEY_VARIABLE)
    else:
        try:
            content = pathlib.Path(file).expanduser().read_bytes()
        except OSError as error:  # Without the name, which may be the key itself, given by mistake.
            raise InputError(f"Cannot read --key-file: {error.strerror}. Name a file that holds the key.") from None
        source, key = file, content.decode(json.detect_encoding(content), "replace")
    if key is not None and not re.fullmatch(f"[!-~]{{{_SHORTEST_KEY},}}", key := key.strip()):
        raise InputError(
            f"The key in {source} must be one word of at least {_SHORTEST_KEY} ASCII characters; {_MAKE_A_KEY}"
        )
    return key


def host_name(given: str) -> str:
    """Returns a name or an address as a browser sends it in the Host header."""
    try:
        return _as_in_a_url(str(ipaddress.ip_address(given.strip("[]"))))
    except ValueError:
        if re.fullmatch(r"\*|(\*\.)?([\w-]{1,63}\.)*[\w-]{1,63}\.?", given, re.ASCII):
            return given.lower()
    raise InputError(
        f"{given!r} is not a host's name. Give --allow-host one such as shop.example.com or *.example.com, "
        "in ASCII, and without a scheme, port or path."
    )


def _as_in_a_url(address: str) -> str:
    address = address.removeprefix("::ffff:")  # How an IPv6 socket shows an IPv4 connection.
    return f"[{address}]" if ":" in address else address
