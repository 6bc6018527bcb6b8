"""Tokens, certificates and HTTP errors, against `git http-backend` on loopback."""

import base64
import contextlib
import ipaddress
import os
import ssl
import subprocess
import threading
from dataclasses import replace
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from stackland.git.errors import GitAuthError, GitError
from stackland.git.pushing import PushStatus
from stackland.git.remote import Remote

MAIN = "refs/heads/main"
TOKEN = "ghs_only_for_this_test"
BASIC = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.paths.append(self.path)
        allowed = self.headers["Authorization"] == f"Basic {BASIC}"
        if status := self.server.failures.get(self.command) if allowed else 401:
            headers = ["Content-Type: text/plain", 'WWW-Authenticate: Basic realm="x"', "Location: /moved"]
            return self.answer(status, headers, f"No: {TOKEN} {BASIC}".encode())
        path, _, query = self.path.partition("?")
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "app",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=body, env=environment, capture_output=True)
        head, _, content = output.stdout.partition(b"\r\n\r\n")
        return self.answer(200, head.decode().splitlines(), content)

    do_POST = do_GET

    def answer(self, status, headers, content):
        self.send_response(status)
        for header in (*headers, f"Content-Length: {len(content)}"):
            self.send_header(*header.split(": ", 1))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(repo, certificate=None):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        url = f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}/{repo.path.name}"
        server.root, server.failures, server.paths = repo.path.parent, {}, []
        server.remote = Remote(url, TOKEN, certificate)
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def self_signed(file):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string(f"CN={file.stem}")
    period = datetime(2020, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *period).add_extension(address, False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    return file


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server(repo):
    with serving(repo) as server:
        yield server


@pytest.fixture
def commits(repo, mirror):
    old = repo.commit({"a": "1"})
    new = repo.edit(old, {"a": "2"})
    repo.set(MAIN, old)
    mirror.fetch_commits(repo.remote, [new])
    return new, old


def test_token_reaches_only_the_server(repo, mirror, server, commits, monkeypatch):
    commands, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda args, **kw: commands.append(args) or popen(args, **kw))

    assert mirror.fetch(server.remote, [MAIN]) == {MAIN: commits[1]}
    assert mirror.fetch_commits(server.remote, [repo.commit({"b": ""}), "1" * 40]) == {"1" * 40}
    assert mirror.push(server.remote, "main", *commits).status is PushStatus.PUSHED
    server.failures["GET"] = 403
    with pytest.raises(GitError, match="403") as error:
        mirror.fetch(server.remote, [MAIN])
    outcome = mirror.push(server.remote, "main", *commits)

    files = [file.read_bytes() for file in mirror.path.rglob("*") if file.is_file()]
    everything = repr([commands, files, error.value, outcome, server.remote, server.remote.context()])
    assert "No: *** ***" in outcome.detail
    assert TOKEN not in everything
    assert BASIC not in everything


def test_expired_token_asks_for_a_new_one(mirror, server, commits):
    expired = replace(server.remote, token="expired")
    with pytest.raises(GitAuthError):
        mirror.fetch(expired, [MAIN])
    with pytest.raises(GitAuthError):
        mirror.fetch_commits(expired, ["1" * 40])
    with pytest.raises(GitAuthError):
        mirror.push(expired, "main", *commits)


def test_token_that_expires_during_a_push(mirror, server, commits):
    server.failures["POST"] = 401
    with pytest.raises(GitAuthError):
        mirror.push(server.remote, "main", *commits)


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(("code", "status"), [(403, "rejected"), (429, "unknown"), (502, "unknown")])
def test_http_error(mirror, server, commits, method, code, status):
    server.failures[method] = code

    assert mirror.push(server.remote, "main", *commits).status is PushStatus(status)
    with pytest.raises(GitError, match=str(code)) as error:
        mirror.fetch(server.remote, [MAIN])
    assert not isinstance(error.value, GitAuthError)


def test_token_follows_no_redirect(mirror, server):
    server.failures["GET"] = 301
    with pytest.raises(GitError, match="301"):
        mirror.fetch(server.remote, [MAIN])
    assert len(server.paths) == 1


def test_configured_ca_file_wins_over_an_inherited_one(repo, mirror, commits, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_SSL_CAINFO", str(self_signed(tmp_path / "other.pem")))
    monkeypatch.setenv("GIT_SSL_NO_VERIFY", "1")
    with serving(repo, self_signed(tmp_path / "ours.pem")) as server:
        assert mirror.fetch(server.remote, [MAIN]) == {MAIN: commits[1]}
        with pytest.raises(GitError, match="certificate"):
            mirror.fetch(replace(server.remote, ca_file=None), [MAIN])
