"""What has changed, for pages that are open in any process and for a lander that is about to push.

A write names its topics in `Tx.changed`. Writers take turns, so serial numbers commit in order.
"""

import sqlalchemy as sa

from stackland.store.db.database import Tx
from stackland.store.schema.site_tables import changes

RUNNERS = "runners"


def repository(repo_id: int) -> str:
    """Its name, who may see it, and its freezes."""
    return f"repository {repo_id}"


def activity(repo_id: int) -> str:
    """A pull request, request or run has come or gone."""
    return f"activity {repo_id}"


def trunk(repo_id: int) -> str:
    return f"trunk {repo_id}"


def queue(repo_id: int) -> str:
    return f"queue {repo_id}"


def tests(repo_id: int) -> str:
    return f"tests {repo_id}"


def pull(repo_id: int, number: int) -> str:
    return f"pull {repo_id} {number}"


def gates(repo_id: int, number: int) -> str:
    """Something that may keep the pull request from landing."""
    return f"gates {repo_id} {number}"


def branch(repo_id: int, name: str) -> str:
    return f"branch {repo_id} {name}"


def freeze(repo_id: int) -> str:
    return f"freeze {repo_id}"


def commit(repo_id: int, sha: str) -> str:
    return f"commit {repo_id} {sha}"


def request(request_id: int) -> str:
    return f"request {request_id}"


def run(run_id: int) -> str:
    return f"run {run_id}"


def shard(shard_id: int) -> str:
    return f"shard {shard_id}"


def latest(tx: Tx) -> int:
    return tx.run(sa.select(sa.func.max(changes.c.serial))).scalar() or 0


def since(tx: Tx, serial: int) -> tuple[int, set[str]]:
    """The serial number to ask with next, and the topics."""
    rows = tx.run(changes.select().where(changes.c.serial > serial)).all()
    return max((row.serial for row in rows), default=serial), {row.topic for row in rows}
