"""A throwaway PostgreSQL server, with the backup and the restore that docs/operator/backups.md describes."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stackland_sandbox.ports import reserved_port

from .processes import HarnessError, Process

_DATABASE = "stackland"


@dataclass(frozen=True)
class Postgres:
    server: Process
    programs: Path
    port: int

    @property
    def url(self) -> str:
        return f"postgresql://postgres@127.0.0.1:{self.port}/{_DATABASE}"

    def dump(self, backup: Path) -> None:
        self._run("pg_dump", "--format=custom", "--compress=0", f"--file={backup}", _DATABASE)

    def replace_database(self, backup: Path | None) -> None:
        """With no backup, it is left empty."""
        drop, create = f"DROP DATABASE IF EXISTS {_DATABASE} WITH (FORCE)", f"CREATE DATABASE {_DATABASE}"
        self._run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "-c", drop, "-c", create, "postgres")
        if backup:
            self._run("pg_restore", "--single-transaction", f"--dbname={_DATABASE}", str(backup))

    def _run(self, program: str, *arguments: str) -> None:
        # With no variables, so that none of libpq's can point it at another server.
        server = ["--host=127.0.0.1", f"--port={self.port}", "--username=postgres"]
        done = subprocess.run(
            [self.programs / program, *server, *arguments],
            env={},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise HarnessError(f"{program} failed: {done.stderr}")


def find_initdb() -> Path | None:
    """Debian keeps it off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    found = shutil.which("initdb", path=os.pathsep.join([*os.get_exec_path(), *map(str, debian)]))
    return Path(found).resolve() if found else None


@contextlib.contextmanager
def open_postgres(log: Path, *, fsync: bool) -> Iterator[Postgres]:
    initdb = find_initdb()
    if initdb is None:
        raise HarnessError("The harness needs PostgreSQL's `initdb`.")
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="stackland-postgres-"))
        account: dict[str, Any] = {"cwd": folder}
        if os.geteuid() == 0:  # which PostgreSQL refuses to run as
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            account |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        subprocess.run([initdb, *options, "data"], capture_output=True, check=True, **account)
        port = stack.enter_context(reserved_port())
        # Processes crash here, never the machine, so what is written need not reach the disk.
        settings = ["--listen_addresses=127.0.0.1", f"--port={port}", "--unix_socket_directories="]
        settings += [] if fsync else ["--fsync=off"]
        command = [str(initdb.with_name("postgres")), "-D", "data", *settings]
        server = Process(command, log, "ready to accept connections", **account)
        stack.callback(server.end, signal.SIGQUIT)
        server.await_ready()
        postgres = Postgres(server, initdb.parent, port)
        postgres.replace_database(None)
        yield postgres
