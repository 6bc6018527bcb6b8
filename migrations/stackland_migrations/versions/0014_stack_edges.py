"""The edges between stacked pull requests move from the summaries' rows into a table of their own."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "stack_edges",
        sa.Column("repo_id", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("below", sa.JSON(), nullable=False),
        sa.Column("parent", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(["repo_id"], ["repositories.id"], name="fk_stack_edges_repo_id"),
        sa.PrimaryKeyConstraint("repo_id", "number", name="pk_stack_edges"),
    )
    op.create_index("ix_stack_edges_repo_id_parent_number", "stack_edges", ["repo_id", "parent", "number"])
    # A stack that was not known yet is either SQL's null or JSON's.
    op.execute(
        "INSERT INTO stack_edges (repo_id, number, below, parent) "
        "SELECT repo_id, number, below, parent FROM summaries WHERE CAST(below AS TEXT) <> 'null'"
    )

    op.drop_index("ix_summaries_repo_id_parent_number", "summaries")
    for column in ("below", "parent"):
        op.drop_column("summaries", column)
