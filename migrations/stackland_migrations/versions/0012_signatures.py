"""Logs whose failures have other signatures now are read again.

Until then they do not count as whole, or a lasting failure would seem to have come and gone on the trunk.
"""

import re

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

# What the changed rules look for, and the digest behind which a long signature hides its end.
_AFFECTED = re.compile(
    r"Mock |<tmp>|parent=|rocess \d+ (?:terminated|exited)|127\.0\.0\.1|localhost|::1|Tried to allocate"
    r"|… [0-9a-f]{12}"
)
_evidence = sa.table(
    "evidence", *map(sa.column, ("repo_id", "check_key", "read_at", "retry_at")), sa.column("found", sa.JSON)
)


def upgrade() -> None:
    database, column = op.get_bind(), _evidence.c
    for repo_id, key, found in database.execute(
        sa.select(column.repo_id, column.check_key, column.found)
    ).all():
        reading = found["reading"]
        signatures = (
            [*reading["faults"], *(test["signature"] for test in reading["tests"])] if reading else []
        )
        if any(map(_AFFECTED.search, signatures)):
            reading["complete"] = False
            row = _evidence.update().where(column.repo_id == repo_id, column.check_key == key)
            database.execute(row.values(found=found, retry_at=column.read_at))
