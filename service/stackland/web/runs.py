"""A run's results as files: JUnit XML, and each shard's log."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import StreamingResponse

from stackland.core.suites.junit import junit_xml
from stackland.store.suites import results, shards
from stackland.web.parameters import VisibleRepo
from stackland.web.views.runs import find_run, find_shard
from stackland.web.views.scope import Source

Id = Annotated[int, Path(ge=1, lt=2**63)]

_LINES_AT_ONCE = 20_000
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


def run_routes(source: Source) -> APIRouter:
    router = APIRouter(prefix="/api/v1/repos/{owner}/{repo}")

    @router.get("/runs/{run_id}/junit.xml", response_class=Response)
    def get_junit(repo: VisibleRepo, run_id: Id) -> Response:
        """Every test of the run, as JUnit XML."""
        with source.scope(repo) as scope:
            tx, run = scope.tx, find_run(scope, run_id)
            tests = [(r.test, r.outcome, r.seconds) for r in results.of_run(tx, run.reused_from or run.id)]
            failures = {proof.result.test: proof.result for proof in results.proofs(tx, run.id)}
        return Response(junit_xml(run.suite.name, tests, failures), 200, _HEADERS, "application/xml")

    @router.get("/shards/{shard_id}/log.txt", response_class=Response)
    def get_log(
        repo: VisibleRepo, shard_id: Id, start: Annotated[int, Query(ge=1, lt=2**30)] = 1
    ) -> Response:
        """The lines that it has so far, from the one numbered `start`."""
        with source.scope(repo) as scope:
            shard, _ = find_shard(scope, shard_id)

        def text() -> Iterator[str]:
            for first in range(start, shard.log_lines + 1, _LINES_AT_ONCE):
                with source.read() as reader:
                    lines = shards.read_log(reader.tx, shard_id, first, _LINES_AT_ONCE)
                yield "".join(f"{line}\n" for line in lines)

        return StreamingResponse(text(), 200, _HEADERS, "text/plain")

    return router
