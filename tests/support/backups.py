"""Backs up and restores the bot's database, as docs/operator/backups.md tells."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

from tests.support.programs import require_program


class Backup:
    def __init__(self, world):
        world.settle()
        self._world, self._file = world, world.folder / "backup"
        self._live = world.runtime.settings.data_dir / "stackland.db"
        url = world.set_up.get("database_url", "").replace("+psycopg", "")
        self._postgres = ["--dbname", url] if url else None
        if self._postgres:
            dump = [require_program("pg_dump"), *self._postgres, "--format=custom", "--file", self._file]
            subprocess.run(dump, check=True)
        else:
            with closing(sqlite3.connect(self._live)) as source, closing(sqlite3.connect(self._file)) as copy:
                source.backup(copy)

    def put_back(self):
        """Leaves the bot stopped."""
        self._world.settle()
        self._world.stop_bot()
        self._world.sandbox.faults.reset()
        self._world.clock.advance(minutes=1)
        if self._postgres:
            subprocess.run(["pg_restore", *self._postgres, "--clean", self._file], check=True)
            return
        for stale in self._live.parent.glob("stackland.db*"):
            stale.unlink()
        shutil.copy(self._file, self._live)

    def restore(self):
        self.put_back()
        self._world.start_bot()
        self._world.advance(minutes=2)


class NoBackup:
    """The database is lost, and the bot starts on an empty one."""

    def __init__(self, world):
        self._world, self._live = world, world.runtime.settings.data_dir / "stackland.db"

    def restore(self):
        world = self._world
        world.settle()
        world.stop_bot()
        world.sandbox.faults.reset()
        world.clock.advance(minutes=1)
        for stale in self._live.parent.glob("stackland.db*"):
            stale.unlink()
        world.set_up = {name: value for name, value in world.set_up.items() if not name.endswith("_url")}
        world.start_bot()
        world.advance(minutes=2)


def seen(world, *pulls):
    """All that people can see of what the bot did."""
    return world.git("for-each-ref"), [(pull.replies(), pull.labels, pull.state) for pull in pulls]


def headings(pull):
    return [reply.partition("\n")[0] for reply in pull.replies()]


def block_writes(world):
    """The bot decides and pushes, but nothing that it says reaches GitHub."""
    world.sandbox.faults.spared = {"author", "reviewer", "outsider", "admin"}
    world.sandbox.faults.fail("POST", "/(comments|labels)$", times=1000)
