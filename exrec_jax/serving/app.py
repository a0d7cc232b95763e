"""The routes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from exrec_jax.batching.requests import identifier, make_request
from exrec_jax.errors import InputError
from exrec_jax.explaining.answers import Explanation, Recommendation
from exrec_jax.serving.batching import MAX_WAITING, Batcher, OverloadedError
from exrec_jax.serving.messages import Body, ExplainBody, Info, Recommendations, RecommendBody, Refusal
from exrec_jax.serving.page import page_routes
from exrec_jax.serving.reading import MAX_BODY_BYTES, read_body

if TYPE_CHECKING:
    from exrec_jax.explaining.explainer import Explainer

_REFUSALS = {
    400: "The body is not JSON.",
    408: "The body did not arrive in time.",
    413: f"The body is over {MAX_BODY_BYTES} bytes.",
    422: "A field is missing, unknown or wrong, or this model cannot do what is asked.",
    503: f"{MAX_WAITING} requests are waiting already. Try again in a second.",
}


def _taking(body: type[Body]) -> dict[str, Any]:
    """Describes, for OpenAPI, a route that calls `read_body`."""
    content = {"application/json": {"schema": body.model_json_schema()}}
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
        "responses": {status: {"model": Refusal, "description": text} for status, text in _REFUSALS.items()},
    }


def make_app(explainer: "Explainer", info: Info) -> FastAPI:
    app = FastAPI(
        title="exrec_jax",
        version=info.version,
        # FastAPI's pages for browsing the schema load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    batcher = Batcher()

    def recommend_each(asked: Sequence[tuple[str, int]]) -> list[list[Recommendation]]:
        return [explainer.recommend(user, k) for user, k in asked]

    @app.post("/v1/explain", **_taking(ExplainBody))
    async def explain(request: Request) -> Explanation:
        """Explains one user and item. An unseen ID gets an answer flagged `cold_start`."""
        body = await read_body(request, ExplainBody)
        return await batcher.submit(explainer.explain_batch, make_request(**dict(body)))

    @app.post("/v1/recommend", **_taking(RecommendBody))
    async def recommend(request: Request) -> Recommendations:
        """Returns the best-rated items that the user has not reviewed, each explained."""
        body = await read_body(request, RecommendBody)
        best = await batcher.submit(recommend_each, (identifier(body.user, "user"), body.k), batched=False)
        return Recommendations(recommendations=best)

    @app.get("/v1/info", name="info")
    async def describe() -> Info:
        """Describes the run and what its model can do."""
        return info

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """Answers once the model is warm, without waiting in its queue."""
        return {"status": "ok"}

    @app.exception_handler(InputError)
    async def refuse(request: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(OverloadedError)
    async def turn_away(request: Request, error: OverloadedError) -> JSONResponse:
        return JSONResponse({"detail": _REFUSALS[503]}, 503, {"Retry-After": "1"})

    @app.exception_handler(Exception)
    async def apologise(request: Request, error: Exception) -> JSONResponse:
        # uvicorn logs the error and then drops the connection, so the client must not reuse it.
        detail = "The server failed on this request. Its log has the cause."
        return JSONResponse({"detail": detail}, 500, {"Connection": "close"})

    app.include_router(page_routes(explainer.users, explainer.items))
    return app
