"""Add retraining jobs, actuals, aggregates of the decision log, and events."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TIMESTAMP = sa.DateTime(timezone=True)


def create_table(
    name: str, key_columns: dict[str, Any], required_columns: dict[str, Any], *constraints: Any, **optional_columns: Any
) -> None:
    """Create a table from mappings of column names to types. A key column named "id" is autoincremented."""
    has_generated_id = "id" in key_columns
    op.create_table(
        name,
        *(
            sa.Column(column, column_type, primary_key=True, autoincrement=has_generated_id)
            for column, column_type in key_columns.items()
        ),
        *(sa.Column(column, column_type, nullable=False) for column, column_type in required_columns.items()),
        *(sa.Column(column, column_type) for column, column_type in optional_columns.items()),
        *constraints,
        sqlite_autoincrement=has_generated_id,
    )


def create_partial_index(name: str, table: str, column: str, where: str, unique: bool) -> None:
    """Create an index on the rows that satisfy the SQL condition `where`."""
    op.create_index(name, table, [column], unique=unique, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def upgrade() -> None:
    """Add the new columns, indexes and tables, and initialize the aggregation watermark."""
    op.add_column("rulewood_versions", sa.Column("fingerprint", sa.Text))
    op.add_column("rulewood_versions", sa.Column("training_set", sa.JSON))
    create_partial_index(
        "rulewood_decisions_by_key", "rulewood_decisions", "record_key", "record_key IS NOT NULL", unique=False
    )
    audit_columns = {"made_at": TIMESTAMP, "made_by": sa.Text}
    decision_key = {"decision_id": sa.BigInteger().with_variant(sa.Integer, "sqlite")}
    create_table("rulewood_actuals", decision_key, {"actual": sa.Text, "loss": sa.Double, **audit_columns})

    sum_columns = {"decisions": sa.BigInteger, "actuals": sa.BigInteger, "loss": sa.Double, "loss_squared": sa.Double}
    id_range_columns = {"first_id": sa.BigInteger, "last_id": sa.BigInteger}
    create_table(
        "rulewood_hours",
        {"model": sa.Text, "hour": TIMESTAMP, "version": sa.Integer},
        sum_columns,
        **id_range_columns,
        bins=sa.JSON,
    )
    create_table(
        "rulewood_firings",
        {"model": sa.Text, "rule_id": sa.Text, "version": sa.Integer},
        sum_columns,
        **id_range_columns,
    )

    create_table(
        "rulewood_jobs",
        {"id": sa.Integer},
        {"model": sa.Text, "fresh": sa.Boolean, **audit_columns, "status": sa.Text},
        sa.ForeignKeyConstraint(["model"], ["rulewood_models.name"]),
        stage=sa.Text,
        progress=sa.Double,
        finished_at=TIMESTAMP,
        version=sa.Integer,
        message=sa.Text,
        findings=sa.JSON,
    )
    create_partial_index("rulewood_jobs_open", "rulewood_jobs", "model", "finished_at IS NULL", unique=True)
    create_table(
        "rulewood_events",
        {"id": sa.Integer},
        {"subject": sa.Text, "kind": sa.Text, "made_at": TIMESTAMP, "message": sa.Text, "detail": sa.JSON},
        sa.UniqueConstraint("subject", name="rulewood_events_subject"),
        model=sa.Text,
        delivery=sa.Text,
    )
    create_table("rulewood_sizes", {"measured_at": TIMESTAMP}, {"bytes": sa.BigInteger})
    create_table("rulewood_state", {"name": sa.Text}, {}, number=sa.BigInteger, text=sa.Text)
    op.execute("INSERT INTO rulewood_state (name, number) VALUES ('counted_to', 0)")
