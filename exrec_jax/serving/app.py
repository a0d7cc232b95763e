"""The routes."""

from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse

from exrec_jax import __version__
from exrec_jax.data.batching.requests import make_request
from exrec_jax.recommender.answers import Explanation, Highlights
from exrec_jax.serving.access import Access
from exrec_jax.serving.live_run import LiveRun
from exrec_jax.serving.messages import (
    Body,
    ExplainBody,
    HighlightsBody,
    Info,
    MentionsBody,
    MentionsPage,
    Recommendations,
    RecommendBody,
    Refusal,
    SimilarBody,
    read_body,
)
from exrec_jax.serving.monitoring import Monitor
from exrec_jax.serving.page import file_routes, look_up_routes
from exrec_jax.serving.scheduling import MAX_IN_PROGRESS, Scheduler
from exrec_jax.system.errors import InputError


def _taking(body: type[Body]) -> dict[str, Any]:
    """Describes, for OpenAPI, a route that calls `read_body`."""
    content = {"application/json": {"schema": body.model_json_schema()}}
    refusals = {
        400: "The body is not JSON, or the server does not answer to this host.",
        401: "The server has a key, and the request lacks it.",
        408: "The body did not arrive in time.",
        413: f"The body is over {body.max_bytes:,} bytes.",
        422: "A field is missing, unknown or wrong, or this model cannot do what is asked.",
        503: f"{MAX_IN_PROGRESS} requests are in progress already. Try again in a second.",
    }
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
        "responses": {status: {"model": Refusal, "description": text} for status, text in refusals.items()},
    }


def make_app(live: LiveRun, access: Access, access_log: bool = False, page: bool = True) -> FastAPI:
    app = FastAPI(
        title="exrec_jax",
        version=__version__,
        # FastAPI's pages for browsing the schema load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    scheduler = Scheduler()
    monitor = Monitor(live, scheduler, access_log)
    keyed = APIRouter(dependencies=access.key_dependencies())

    @keyed.post("/v1/explain", **_taking(ExplainBody))
    async def explain(request: Request) -> Explanation:
        """Explains an item, to a user if one is given. An unseen ID gets an answer flagged `cold_start`."""
        asked = make_request(**dict(await read_body(request, ExplainBody)))
        answer = await scheduler.for_client(request, scheduler.explain(live.current.explainer, asked))
        monitor.count_answers([answer])
        return answer

    async def listed(request: Request, body: RecommendBody | SimilarBody) -> Recommendations:
        answer = await scheduler.for_client(request, scheduler.recommend(live.current.explainer, body))
        monitor.count_answers(answer.recommendations)
        return answer

    @keyed.post("/v1/recommend", **_taking(RecommendBody))
    async def recommend(request: Request) -> Recommendations:
        """Returns the items that the user is likeliest to take up and like, each explained."""
        return await listed(request, await read_body(request, RecommendBody))

    @keyed.post("/v1/similar", **_taking(SimilarBody))
    async def similar(request: Request) -> Recommendations:
        """Returns the items that are most like this one, each explained."""
        return await listed(request, await read_body(request, SimilarBody))

    @keyed.post("/v1/highlights", **_taking(HighlightsBody))
    async def highlights(request: Request) -> Highlights:
        """Returns an item's topics, each with how many reviewers praise it and how many fault it, dangers first."""
        body = await read_body(request, HighlightsBody)
        return await scheduler.for_client(request, scheduler.highlights(live.current.explainer, body))

    @keyed.post("/v1/mentions", **_taking(MentionsBody))
    async def mentions(request: Request) -> MentionsPage:
        """Returns a page of the opinions behind the counts of an item's highlights. No reviewer is named."""
        body = await read_body(request, MentionsBody)
        return await scheduler.for_client(request, scheduler.mentions(live.current.explainer, body))

    @keyed.get("/v1/info", name="info")
    async def describe() -> Info:
        """Describes the run and what its model can do."""
        return live.current.info

    @app.get("/healthz")
    @app.head("/healthz", include_in_schema=False)
    async def health() -> dict[str, str]:
        """Answers once the model is warm, without waiting in its queue."""
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Counts and times, in Prometheus's text format."""
        return Response(monitor.exposition(), media_type="text/plain; version=0.0.4")

    @app.exception_handler(InputError)
    async def refuse(request: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(Exception)
    async def apologise(request: Request, error: Exception) -> JSONResponse:
        # uvicorn logs the error and then drops the connection, so the client must not reuse it.
        detail = "The server failed on this request. Its log has the cause."
        return JSONResponse({"detail": detail}, 500, {"Connection": "close"})

    if page:
        app.include_router(file_routes())
        keyed.include_router(look_up_routes(live))
    app.include_router(keyed)
    app.add_middleware(access.host_middleware)
    app.add_middleware(monitor.middleware)
    return app
