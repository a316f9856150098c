"""Add each version's calibration. Existing versions have none, and keep their probabilities."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    """Add the column."""
    op.add_column("rulewood_versions", sa.Column("calibration", sa.JSON(none_as_null=True)))
