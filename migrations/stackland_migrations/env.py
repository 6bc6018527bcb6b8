"""Alembic runs this. The caller passes in a connection whose transaction keeps other writers out."""

from alembic import context

from stackland.store.schema.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,  # SQLite can alter a table only by copying it
    transactional_ddl=True,
)
with context.begin_transaction():
    context.run_migrations()
