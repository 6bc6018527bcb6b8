"""What surrounds every REST and GraphQL call: credentials, limits, faults and caching."""

import asyncio
import hashlib
import json
from typing import Any

from stackland_sandbox import rest
from stackland_sandbox.auth import Credentials
from stackland_sandbox.errors import ApiError, Injected, not_found
from stackland_sandbox.graphql import execute
from stackland_sandbox.hub import Hub
from stackland_sandbox.rest.request import Reply, Request
from stackland_sandbox.transport.messages import Exchange, HttpRequest, HttpResponse, Record

GRAPHQL_PATH = "/api/graphql"
_REST_PREFIX = "/api/v3"
_VERSION = "2022-11-28"
_MALFORMED = object()


class Api:
    def __init__(self, hub: Hub, credentials: Credentials, record: Record) -> None:
        self._hub = hub
        self._credentials = credentials
        self._record = record

    async def serve(self, request: HttpRequest) -> HttpResponse:
        # Half on the way in and half on the way out, so that an answer is as stale as over a network.
        latency = self._hub.faults.latency / 2
        if latency:
            await asyncio.sleep(latency)
        response = self.answer(request)
        if latency:
            await asyncio.sleep(latency)
        return response

    def answer(self, request: HttpRequest) -> HttpResponse:
        with self._hub.lock:
            return self._respond(request)

    def _respond(self, request: HttpRequest) -> HttpResponse:
        try:
            given = json.loads(request.body) if request.body.strip() else None
        except ValueError:
            given = _MALFORMED
        headers = {
            "content-type": "application/json; charset=utf-8",
            "x-github-api-version-selected": _VERSION,
        }
        is_graphql, fault, budget = request.path == GRAPHQL_PATH, None, None
        injected = False
        try:
            caller = self._credentials.identify(request.headers.get("authorization"))
            request.actor = caller.account.login if caller.account else None
            if self._hub.faults.private_mode and not request.headers.get("authorization"):
                raise ApiError(401, "Must authenticate to access this API.")
            if not caller.is_jwt:
                budget = self._credentials.budget(caller, "graphql" if is_graphql else "core")
            fault = self._hub.faults.take("api", request.method, request.path, request.actor)
            if fault and not fault.after_acting:
                raise fault.error
            _check_envelope(request, given)
            if is_graphql:
                budget = self._credentials.budget(caller, "graphql")
                reply = Reply(execute.run(self._hub, caller, budget, given))
            else:
                path = request.path.removeprefix(_REST_PREFIX)
                if budget and path != "/rate_limit":
                    if budget.remaining == 0:
                        raise ApiError(403, f"API rate limit exceeded for {request.actor or 'this address'}.")
                    budget.used += 1
                call = Request(
                    self._hub, self._credentials, caller, request.method, path, request.query, given
                )
                reply = rest.dispatch(call)
                headers |= {} if fault else call.reply_headers
            if fault:
                raise fault.error
        except ApiError as refusal:
            error = fault.error if fault else refusal
            reply = Reply(error.body(), error.status)
            headers |= error.headers
            injected = fault is not None or isinstance(error, Injected)
        status, body = reply.status, b"" if reply.body is None else _encode(reply.body)
        if request.method == "GET" and status == 200:
            headers["etag"] = f'W/"{hashlib.sha256(body).hexdigest()}"'
            if headers["etag"].removeprefix("W/") in request.headers.get("if-none-match", ""):
                status, body = 304, b""
                headers.pop("link", None)  # GitHub does not promise one, and the old one may be wrong
                if budget and request.actor and not request.path.endswith("/rate_limit"):
                    budget.used -= 1
        if budget:
            headers |= budget.headers()
        if self._record.keeps_exchanges:
            sent, answered = None if given is _MALFORMED else given, json.loads(body) if body else None
            self._record.exchanges.append(
                Exchange(request.method, request.raw_path, request.query, sent, status, answered, injected)
            )
        return HttpResponse(status, headers, body)


def _check_envelope(request: HttpRequest, given: object) -> None:
    if not request.headers.get("user-agent"):
        raise ApiError(403, "Request forbidden by administrative rules: it has no User-Agent header.")
    if request.headers.get("x-github-api-version", _VERSION) != _VERSION:
        raise ApiError(400, f"The only supported X-GitHub-Api-Version is {_VERSION}.")
    if given is _MALFORMED and request.method != "GET":
        raise ApiError(400, "Problems parsing JSON")
    is_query = (request.method, request.path) == ("POST", GRAPHQL_PATH)
    if not is_query and not request.path.startswith(f"{_REST_PREFIX}/"):
        raise not_found()


def _encode(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")
