"""`/healthz`, `/readyz` and `/metrics`. None names a repository."""

import sqlalchemy as sa
from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from stackland.settings import Settings
from stackland.store.db.counters import Tally
from stackland.store.db.database import Database
from stackland.store.db.readiness import DOWN, FullServer, why_no_room, why_unready
from stackland.web.metrics import Metrics


def health_routes(settings: Settings, database: Database, tally: Tally) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    registry = CollectorRegistry()
    registry.register(Metrics(database))
    full_server = FullServer(database)

    @router.get("/healthz")
    def healthz() -> JSONResponse:
        return _answer(None if database.is_reachable() else DOWN)

    @router.get("/readyz")
    def readyz() -> JSONResponse:
        """Whether it can store a webhook and use its mirrors. Neither needs the broker."""
        return _answer(why_no_room(settings) or full_server.why_unready() or why_unready(database))

    @router.get("/metrics")
    def metrics() -> Response:
        tally.save()
        try:
            return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
        except sa.exc.OperationalError:
            return PlainTextResponse(DOWN, 503)

    return router


def _answer(problem: str | None) -> JSONResponse:
    return JSONResponse({"status": problem or "ok"}, 503 if problem else 200)
