"""The Alembic environment. `Store` runs the migrations, on a connection that already holds the migration lock."""

from alembic import context

from rulewood_service.store.database import REVISION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=REVISION_TABLE)
context.run_migrations()
