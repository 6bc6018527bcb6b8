"""The real ghstack, forked from a process that has imported it, which saves 0.4 s a run."""

import atexit
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from stackland_sandbox.actors import CommandError

_turn = threading.Lock()
# By the certificate that they trust, since aiohttp reads it as it is imported.
_servers = {}


def run_ghstack(args, directory, env):
    with _turn, tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        trusted = Path(env["SSL_CERT_FILE"]).read_bytes()
        if trusted not in _servers:
            _servers[trusted] = _start(env)
        server = _servers[trusted]
        request = [args, str(directory), env, [str(path) for path in outputs]]
        try:
            print(json.dumps(request), file=server.stdin, flush=True)
            status = int(server.stdout.readline())
        except BaseException:  # such as a test's timeout: the next run must not read this one's answer
            _stop(_servers.pop(trusted))
            raise
        stdout, stderr = (path.read_text(errors="replace") for path in outputs)
    if status:
        raise CommandError(f"ghstack {shlex.join(args)} exited with {status}:\n{stdout}{stderr}")
    return stdout.removesuffix("\n")


def _start(env):
    command = [sys.executable, "-P", Path(__file__).with_name("ghstack_server.py")]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True, process_group=0)


def _stop(server):
    with server:
        os.killpg(server.pid, signal.SIGKILL)


@atexit.register
def _stop_all():
    for server in _servers.values():
        server.communicate()
