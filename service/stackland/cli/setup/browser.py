"""The page that posts the manifest to GitHub, and the loopback server that the browser returns to."""

import base64
import json
import queue
import secrets
import threading
from collections.abc import Mapping
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import parse_qs, urlsplit

RETURN_PATH = "/created"


def form_page(action: str, manifest: Mapping[str, object]) -> str:
    return _page(
        f'<form method="post" action="{escape(action)}">'
        f'<input type="hidden" name="manifest" value="{escape(json.dumps(manifest))}">'
        "<p>GitHub asks you to confirm the App's name next.</p>"
        "<button autofocus>Continue to GitHub</button></form>"
    )


def as_address(page: str) -> str:
    """For a browser that cannot reach this machine."""
    return f"data:text/html;base64,{base64.b64encode(page.encode()).decode()}"


def code_in(address: str, state: str) -> str | None:
    """None unless GitHub's redirect answers this very run. Any other code is for someone else's App."""
    query = parse_qs(address.strip().partition("?")[2].partition("#")[0])
    if secrets.compare_digest(query.get("state", [""])[0].encode(), state.encode()):
        return query["code"][0] if "code" in query else None
    return None


class Loopback(ThreadingHTTPServer):
    def __init__(self, port: int, state: str) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.state = state
        self.form = ""
        # The page holds `state`, so another user of this machine must not find it.
        self.form_path = f"/{secrets.token_urlsafe(12)}"
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.codes: queue.SimpleQueue[str] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Loopback

    def do_GET(self) -> None:
        server, path = self.server, urlsplit(self.path).path
        if secrets.compare_digest(path.encode(), server.form_path.encode()):
            self._answer(200, server.form)
        elif path != RETURN_PATH:
            self._answer(404, _page("<p>Open the address that <code>stackland setup</code> printed.</p>"))
        elif code := code_in(self.path, server.state):
            self._answer(200, _page("<p>GitHub has created the App. Go back to the terminal.</p>"))
            server.codes.put(code)
        else:
            self._answer(400, _page("<p>This does not answer this run of <code>stackland setup</code>.</p>"))

    def log_message(self, format: str, *args: object) -> None:
        """A request's line holds the code."""

    def _answer(self, status: int, page: str) -> None:
        body = page.encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)


def _page(content: str) -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Set up Stackland</title>'
        '<body style="font:16px system-ui;max-width:32em;margin:4em auto">'
        f"<h1>Set up Stackland</h1>{content}"
    )
