"""The page at `/`, its files, and the search behind its pickers. Routes under /page are internal."""

import importlib.resources
import itertools
from collections.abc import Sequence
from typing import Literal

from fastapi import APIRouter, Response

MAX_SUGGESTIONS = 20

# Even if review text reached the page as markup, this policy would let it neither run nor load anything.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class IdSearch:
    def __init__(self, ids: Sequence[str]) -> None:
        self._ids, self._folded = ids, [id_.casefold() for id_ in ids]

    def find(self, text: str) -> list[str]:
        """Returns IDs that equal the text, then those that begin with it, then those that hold it, ignoring case."""
        text = text.casefold()
        passes = (str.__eq__, str.startswith, str.__contains__)
        found: dict[str, None] = {}
        for matches in passes:
            hits = (id_ for id_, folded in zip(self._ids, self._folded, strict=True) if matches(folded, text))
            found |= dict.fromkeys(itertools.islice(hits, MAX_SUGGESTIONS))
        return list(found)[:MAX_SUGGESTIONS]


def page_routes(users: Sequence[str], items: Sequence[str]) -> APIRouter:
    router, searches = APIRouter(include_in_schema=False), {"user": IdSearch(users), "item": IdSearch(items)}

    def add_file(route: str, name: str, media_type: str) -> None:
        content = (importlib.resources.files(__package__) / name).read_bytes()
        router.add_api_route(route, lambda: Response(content, 200, _HEADERS, media_type), methods=["GET", "HEAD"])

    add_file("/", "page.html", "text/html")
    add_file("/page/style.css", "page.css", "text/css")
    add_file("/page/script.js", "page.js", "text/javascript")

    @router.get("/page/ids/{kind}")
    def ids(kind: Literal["user", "item"], text: str = "") -> list[str]:
        return searches[kind].find(text)

    return router
