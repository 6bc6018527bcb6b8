"""What a set-up with `setup_network` reaches. Every server here is the test's own, on loopback."""

import base64
import os
import socket
import socketserver
import subprocess
import threading
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from stackland.destinations import parse_destination
from stackland_workers.runner.execution import ExecutionFault
from tests.support.programs import require_program
from tests.workers.runner.execution.test_setup import wheel


class Files(SimpleHTTPRequestHandler):
    """It also answers as a proxy would, for whatever host is asked for."""

    protocol_version = "HTTP/1.1"

    def log_request(self, *_):
        self.server.heard.append((self.command, self.path, self.headers["Proxy-Authorization"]))

    def log_error(self, *_):
        pass

    def translate_path(self, path):
        return super().translate_path(urlsplit(path).path)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"posted %d\n" % len(body))
        self.close_connection = True

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()


class Socks(Files):
    def handle(self):
        assert self.rfile.read(3) == b"\5\1\2"
        self.wfile.write(b"\5\2")
        self.rfile.read(1)
        login = [self.rfile.read(self.rfile.read(1)[0]) for _ in range(2)]
        self.wfile.write(b"\1\0")
        assert self.rfile.read(4) == b"\5\1\0\3"
        host, port = self.rfile.read(self.rfile.read(1)[0]), int.from_bytes(self.rfile.read(2))
        self.server.heard.append((*login, host, port))
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        socketserver.StreamRequestHandler.handle(self)
        super().handle()


@pytest.fixture
def serve(tmp_path, monkeypatch):
    require_program("curl")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    (tmp_path / "site").mkdir()
    (tmp_path / "site/page").write_text("the page\n")
    with ExitStack() as stack:

        def serve(handler=Files):
            server = ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=tmp_path / "site"))
            server.heard = []
            stack.enter_context(server)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield serve


def set_up(shard, commands, *listed):
    shard.start({}, setup=commands, setup_network=True, listed=tuple(map(parse_destination, listed)))


def test_the_hosts_loopback_is_out_of_reach_however_it_is_spelled(shard, serve):
    server, other = serve(), serve()
    hosts = ("127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433")
    ways = ("--noproxy '*'", "--noproxy ''", "--noproxy '' --proxytunnel")
    commands = [f"curl -sSg {way} http://{host}:{server.server_port}/page" for host in hosts for way in ways]

    set_up(shard, "\n".join(f"{line} || true" for line in commands), f"127.0.0.1:{other.server_port}")

    assert server.heard == []
    assert f"The set-up may not reach localhost:{server.server_port}" in shard.log


def test_a_set_up_that_fails_for_a_refusal_says_so(shard, serve):
    port = serve().server_port

    with pytest.raises(
        ExecutionFault, match=rf"may not reach 127.0.0.1:{port}.*STACKLAND_RUNNER_SETUP_HOSTS"
    ):
        set_up(shard, f"curl -sSf --noproxy '' http://127.0.0.1:{port}/page")


def test_pip_git_and_curl_reach_what_is_listed_and_the_tests_do_not(shard, serve, tmp_path):
    site, port = tmp_path / "site", serve().server_port
    (site / "fetched").mkdir()
    wheel(site / "fetched", "fetched")
    make = "git init -q --bare repo.git && git -C repo.git update-server-info"
    subprocess.run(make, shell=True, cwd=site, check=True)
    test = f"""
        import os, socket, pytest, fetched

        def test_it():
            assert not [name for name in os.environ if name.lower().endswith("_proxy")]
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.1", {port}))
    """
    shard.write({"test_a.py": test})
    commands = f"""
        pip install --disable-pip-version-check --index-url http://localhost:{port} fetched
        git clone http://localhost:{port}/repo.git
        curl -sSf http://localhost:{port}/page http://localhost:{port}/page
        curl -sSf --proxytunnel http://localhost:{port}/page
        head -c 3000000 /dev/zero | curl -sSf --data-binary @- http://localhost:{port}/
    """

    set_up(shard, commands, f"localhost:{port}")

    assert shard.lines.count("the page") == 3
    assert "posted 3000000" in shard.lines
    shard.assert_passes(1)


def test_the_runners_own_proxy_is_used_and_its_password_is_not_shown(shard, serve, monkeypatch):
    upstream, port, unlisted = serve(), serve().server_port, serve().server_port
    for name in ("http_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://runner:p%40ss-canary@127.0.0.1:{upstream.server_port}")
    commands = f"""
        curl -sS http://localhost:{port}/page http://localhost:{unlisted}/page
        curl -sS --proxytunnel http://localhost:{port}/page
        env
    """

    set_up(shard, commands, f"localhost:{port}")

    login = f"Basic {base64.b64encode(b'runner:p@ss-canary').decode()}"
    assert upstream.heard == [
        ("GET", f"http://localhost:{port}/page", login),
        ("CONNECT", f"localhost:{port}", login),
        ("GET", "/page", None),
    ]
    assert "canary" not in shard.log


def test_a_socks_proxy_is_used_except_for_no_proxy(shard, serve, monkeypatch):
    upstream, server = serve(Socks), serve()
    port = server.server_port
    monkeypatch.setenv("ALL_PROXY", f"socks5h://runner:secret@127.0.0.1:{upstream.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    set_up(shard, f"curl -sSf http://localhost:{port}/page http://127.0.0.1:{port}/page", f"127.0.0.1:{port}")

    assert upstream.heard == [(b"runner", b"secret", b"localhost", port), ("GET", "/page", None)]
    assert server.heard == [("GET", "/page", None)]


def test_a_bad_request_or_a_server_that_is_down_gets_a_clear_answer(shard, serve):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        commands = f"curl -sS http://127.0.0.1:{port}/\ncurl -sS --noproxy '*' $http_proxy/page"

        set_up(shard, commands, f"127.0.0.1:{port}")

    assert f"127.0.0.1:{port} cannot be reached" in shard.log
    assert "This proxy takes CONNECT, and requests for http:// URLs" in shard.log
