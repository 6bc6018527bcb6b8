"""The verdicts move from the summaries' and the queue candidates' rows into a table of their own."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "verdicts",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("repo_id", sa.BigInteger(), nullable=False),
        sa.Column("pull", sa.Integer(), nullable=True),
        sa.Column("candidate_id", sa.BigInteger(), nullable=True),
        sa.Column("sha", sa.Text(), nullable=False),
        sa.Column("by_check", sa.JSON(), nullable=False),
        sa.Column("judged_at", sa.DateTime(), nullable=True),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["repo_id"], ["repositories.id"], name="fk_verdicts_repo_id"),
        sa.ForeignKeyConstraint(["candidate_id"], ["queue_candidates.id"], name="fk_verdicts_candidate_id"),
        sa.PrimaryKeyConstraint("id", name="pk_verdicts"),
        sa.UniqueConstraint("repo_id", "pull", name="uq_verdicts_repo_id_pull"),
        sa.UniqueConstraint("candidate_id", "repo_id", name="uq_verdicts_candidate_id_repo_id"),
    )
    op.create_index("ix_verdicts_repo_id_judged_at", "verdicts", ["repo_id", "judged_at"])
    op.execute(
        "INSERT INTO verdicts (repo_id, pull, sha, by_check, judged_at, revision) "
        "SELECT repo_id, number, head, verdicts, judged_at, revision FROM summaries"
    )
    op.execute(
        "INSERT INTO verdicts (repo_id, candidate_id, sha, by_check, judged_at, revision) "
        "SELECT repo_id, id, sha, verdicts, judged_at, 0 FROM queue_candidates"
    )

    op.drop_index("ix_summaries_repo_id_health_judged_at", "summaries")
    op.drop_index("ix_summaries_repo_id_merge_base_health_judged_at", "summaries")
    op.create_index(
        "ix_summaries_repo_id_merge_base_health", "summaries", ["repo_id", "merge_base", "health"]
    )
    for column in ("verdicts", "judged_at", "revision"):
        op.drop_column("summaries", column)
    for column in ("verdicts", "judged_at"):
        op.drop_column("queue_candidates", column)
