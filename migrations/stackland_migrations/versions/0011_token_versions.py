"""What it takes to tell that a restore has brought back an old state of a runner's token."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("runner_tokens", sa.Column("version", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("runner_tokens", sa.Column("database_id", sa.Text(), nullable=True))
