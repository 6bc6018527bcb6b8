"""The tables behind `/metrics`. No decision depends on one."""

import sqlalchemy as sa

from stackland.store.schema.columns import Moment, Text, metadata, required

counters = sa.Table(
    "counters",
    metadata,
    sa.Column("name", Text, primary_key=True),
    sa.Column("label", Text, primary_key=True),
    required("value", sa.Float),
)

allowances = sa.Table(
    "allowances",
    metadata,
    sa.Column("installation_id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("budget", Text, primary_key=True),
    required("remaining", sa.Integer),
    required("hourly", sa.Integer),
    required("resets_at", Moment),
)
