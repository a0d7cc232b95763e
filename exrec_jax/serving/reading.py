"""Reads a request's body within limits, or says what is wrong with it."""

import asyncio
from typing import Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from exrec_jax.errors import did_you_mean
from exrec_jax.serving.messages import Body

MAX_BODY_BYTES = 64 * 1024
MAX_UPLOAD_SECONDS = 30.0

B = TypeVar("B", bound=Body)


async def read_body(request: Request, kind: type[B]) -> B:
    """Takes the body for JSON whatever its Content-Type. FastAPI's own reader would hold a body of any size."""
    try:
        return kind.model_validate_json(await _read_bytes(request))
    except ValidationError as error:
        problems = error.errors(include_input=False)
        reasons = dict.fromkeys(_reason(problem, kind) for problem in problems[:8])
        raise HTTPException(400 if problems[0]["type"] == "json_invalid" else 422, " ".join(reasons)) from None


async def _read_bytes(request: Request) -> bytes:
    too_large = HTTPException(413, f"The body is over {MAX_BODY_BYTES} bytes. Send one request in each body.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(MAX_UPLOAD_SECONDS):
            async for chunk in request.stream():  # A chunked body states no length.
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        reason = f"The body did not arrive within {MAX_UPLOAD_SECONDS:g} seconds. Send it again."
        raise HTTPException(408, reason, {"Connection": "close"}) from None
    return bytes(body)


def _reason(problem: Any, kind: type[Body]) -> str:
    fields = kind.model_fields
    names = ", ".join(fields)
    if problem["type"] == "json_invalid":
        return f"The body is not JSON ({problem['ctx']['error']}). Send an object in UTF-8 with the fields {names}."
    if not problem["loc"]:
        return f"The body must be one JSON object with the fields {names}."
    name = problem["loc"][0][:100]
    if name not in fields:
        return f"There is no field {name!r}; the fields are {names}.{did_you_mean(name, fields)}"
    verb = "is missing; it must be" if problem["type"] == "missing" else "must be"
    return f"The field {name!r} {verb} {fields[name].description}."
