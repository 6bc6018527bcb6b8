"""API calls that reach the sandbox without TLS or a socket. It checks and records them like any others."""

import io
import ssl
from contextlib import contextmanager
from unittest import mock

import httpx
import urllib3
from requests.adapters import HTTPAdapter


class DirectTransport(httpx.BaseTransport):
    """For people, who use httpx."""

    def __init__(self, sandbox):
        self._sandbox = sandbox
        self._network = None

    def handle_request(self, request):
        if answer := self._sandbox.answer(request.method, str(request.url), request.headers, request.read()):
            return httpx.Response(answer.status, headers=answer.headers, content=answer.body)
        if not self._network:
            trust = ssl.create_default_context(cafile=self._sandbox.info["ca_file"])
            self._network = httpx.HTTPTransport(verify=trust)
        return self._network.handle_request(request)

    def close(self):
        if self._network:
            self._network.close()


@contextmanager
def direct_requests(sandbox):
    """For the bot, whose PyGithub uses requests. A client that would not trust the sandbox is left alone."""
    over_network = HTTPAdapter.send

    def send(adapter, request, **options):
        body = request.body.encode() if isinstance(request.body, str) else request.body or b""
        trusts = options.get("verify") == sandbox.info["ca_file"]
        answer = trusts and sandbox.answer(request.method, request.url, request.headers, body)
        if not answer:
            return over_network(adapter, request, **options)
        raw = urllib3.HTTPResponse(
            io.BytesIO(answer.body), answer.headers, answer.status, preload_content=False
        )
        return adapter.build_response(request, raw)

    with mock.patch.object(HTTPAdapter, "send", send):
        yield
