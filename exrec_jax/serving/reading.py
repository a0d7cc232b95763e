"""Reads a request's body within limits, or says what is wrong with it."""

import asyncio
import json
from typing import Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import ValidationError
from pydantic_core import from_json
from starlette.requests import ClientDisconnect

from exrec_jax.serving.messages import Body
from exrec_jax.system.errors import InputError, did_you_mean

MAX_UPLOAD_SECONDS = 30.0

B = TypeVar("B", bound=Body)


async def read_body(request: Request, kind: type[B]) -> B:
    """Takes the body for JSON whatever its Content-Type. FastAPI's own reader would hold a body of any size."""
    content, names = await _read_bytes(request, kind.max_bytes), ", ".join(kind.model_fields)
    try:
        fields = from_json(content.decode(json.detect_encoding(content)))
    except ValueError as error:
        reason = f"The body is not JSON ({error}). Send an object in UTF-8 with the fields {names}."
        raise HTTPException(400, reason) from None
    if not isinstance(fields, dict):
        raise InputError(f"The body must be one JSON object with the fields {names}.")
    # Before pydantic, which would make an error for each of any number of them.
    for name in (name[:100] for name in fields if name not in kind.model_fields):
        raise InputError(f"There is no field {name!r}; the fields are {names}.{did_you_mean(name, kind.model_fields)}")
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        reasons = dict.fromkeys(_reason(problem, kind) for problem in error.errors(include_input=False))
        raise InputError(" ".join(reasons)) from None


async def _read_bytes(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"The body is over {limit:,} bytes. Send one request in each body.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(MAX_UPLOAD_SECONDS):
            async for chunk in request.stream():  # A chunked body states no length.
                body += chunk
                if len(body) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        reason = f"The body did not arrive within {MAX_UPLOAD_SECONDS:g} seconds. Send it again."
        raise HTTPException(408, reason, {"Connection": "close"}) from None
    return bytes(body)


def _reason(problem: Any, kind: type[Body]) -> str:
    name, verb = problem["loc"][0], "is missing; it must be" if problem["type"] == "missing" else "must be"
    return f"The field {name!r} {verb} {kind.model_fields[name].description}."
