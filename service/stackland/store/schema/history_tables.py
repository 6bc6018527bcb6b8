"""What it takes to read a trunk's messages rightly."""

import sqlalchemy as sa

from stackland.store.schema.columns import Moment, Text, metadata, reference, required

former_names = sa.Table(
    "former_names",
    metadata,
    reference("repo_id", "repositories", primary_key=True),
    sa.Column("name", Text, primary_key=True),  # in lower case
    required("confirmed_at", Moment),  # another repository may have taken the name since
)

# The branches whose index has only reverts that the trees show. Any other's rows are read again.
verified_trunks = sa.Table(
    "verified_trunks",
    metadata,
    reference("repo_id", "repositories", primary_key=True),
    sa.Column("branch", Text, primary_key=True),
)
