"""The page at `/`, its files, and what it looks up. Routes under /page are internal, and show private data."""

import importlib.resources
import pathlib
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request, Response

from exrec_jax.serving.live_run import LiveRun
from exrec_jax.serving.messages import LookUpBody, read_body

# Even if review text reached the page as markup, this policy would let it neither run nor load anything.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


async def _text(request: Request) -> str:
    return (await read_body(request, LookUpBody)).text


Side = Literal["user", "item"]
Text = Annotated[str, Depends(_text)]


def _private(response: Response) -> None:
    response.headers["Cache-Control"] = "no-store"


def file_routes() -> APIRouter:
    """They are the same for every run, and need no key: the page must load before it can ask for one."""
    router = APIRouter(include_in_schema=False)

    def add_file(route: str, content: bytes, media_type: str) -> None:
        router.add_api_route(route, lambda: Response(content, 200, _HEADERS, media_type), methods=["GET", "HEAD"])

    for file in (importlib.resources.files(__package__) / "static").iterdir():
        if media_type := _MEDIA_TYPES.get(pathlib.PurePath(file.name).suffix):
            add_file("/" if file.name == "index.html" else f"/page/{file.name}", file.read_bytes(), media_type)
    return router


def look_up_routes(live: LiveRun) -> APIRouter:
    router = APIRouter(include_in_schema=False, dependencies=[Depends(_private)])

    @router.post("/page/search/{side}")
    def search(side: Side, text: Text) -> Any:
        return live.current.browser.names[side].find(text)

    @router.post("/page/any/{side}")
    def any_one(side: Side) -> Any:
        return live.current.browser.names[side].any_one()

    @router.post("/page/identify/{side}")
    def identify(side: Side, text: Text) -> Any:
        return live.current.browser.names[side].identify(text)

    @router.post("/page/history")
    def history(user: Text) -> Any:
        return live.current.browser.history(user)

    return router
