"""The tables that only the status site reads. No decision to land depends on one."""

import sqlalchemy as sa

from stackland.store.schema.columns import Json, Moment, Text, metadata, reference, required

changes = sa.Table(
    "changes",
    metadata,
    sa.Column("topic", Text, primary_key=True),
    required("serial", sa.BigInteger, index=True),
)

pull_reviews = sa.Table(
    "pull_reviews",
    metadata,
    reference("repo_id", "repositories", primary_key=True),
    sa.Column("pull", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    required("author", Text),
    required("state", Text),
    sa.Column("commit", Text),
    required("submitted_at", Moment),
)

rollups = sa.Table(
    "rollups",
    metadata,
    reference("repo_id", "repositories", primary_key=True),
    sa.Column("sha", Text, primary_key=True),
    required("version", sa.Integer),  # how many results the commit's log has
    required("stale", sa.Boolean),
    sa.Column("status", Text),
    sa.Column("tally", Json),
    sa.Column("learned", Json),  # the spans that have been recorded
    sa.Index(None, "repo_id", "stale"),
)

# Apart from `rollups`, whose rows are rewritten for every result and scanned for trends.
rollup_checks = sa.Table(
    "rollup_checks",
    metadata,
    reference("repo_id", "repositories", primary_key=True),
    sa.Column("sha", Text, primary_key=True),
    required("checks", Json),
)

spans = sa.Table(
    "spans",
    metadata,
    reference("repo_id", "repositories", primary_key=True),
    sa.Column("source", Text, primary_key=True),
    required("seconds", Json),  # the latest, oldest first
)

known_tests = sa.Table(
    "known_tests",
    metadata,
    reference("repo_id", "repositories", primary_key=True),
    sa.Column("key", Text, primary_key=True),
    sa.Column("suite", Text, primary_key=True),
    required("test", Text),
    required("seconds", sa.Float),
    required("seen_at", Moment),
    sa.Index(None, "repo_id", "seconds"),
)
