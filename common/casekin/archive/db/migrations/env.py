"""Alembic runs this on the connection that `Archive` hands it."""

from alembic import context

from casekin.archive.db.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
with context.begin_transaction():
    context.run_migrations()
