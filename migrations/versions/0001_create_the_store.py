"""Create the store."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TIMESTAMP = sa.DateTime(timezone=True)


def define_required(**columns: Any) -> list[sa.Column[Any]]:
    """Return a NOT NULL column for each name and type."""
    return [sa.Column(name, column_type, nullable=False) for name, column_type in columns.items()]


def define_optional(**columns: Any) -> list[sa.Column[Any]]:
    """Return a nullable column for each name and type."""
    return [sa.Column(name, column_type) for name, column_type in columns.items()]


def create_node_table(name: str, *columns: sa.Column[Any], extra_key_columns: tuple[str, ...] = ()) -> None:
    """Create a table whose primary key is a version's id, a node index and `extra_key_columns`."""
    op.create_table(
        name,
        *define_required(version_id=sa.Integer, node=sa.Integer),
        *columns,
        sa.PrimaryKeyConstraint("version_id", "node", *extra_key_columns),
        sa.ForeignKeyConstraint(["version_id"], ["rulewood_versions.id"]),
    )


def create_audit_table(name: str, **columns: Any) -> None:
    """Create an append-only table of user actions on a model."""
    op.create_table(
        name,
        sa.Column("id", sa.Integer, primary_key=True),
        *define_required(model=sa.Text, made_at=TIMESTAMP, made_by=sa.Text, **columns),
        sa.ForeignKeyConstraint(["model"], ["rulewood_models.name"]),
    )


def upgrade() -> None:
    """Create the tables for models, versions, keys, sources and the decision log."""
    op.create_table(
        "rulewood_models",
        sa.Column("name", sa.Text, primary_key=True),
        *define_required(live_version=sa.Integer, created_at=TIMESTAMP),
    )
    op.create_table(
        "rulewood_versions",
        sa.Column("id", sa.Integer, primary_key=True),
        *define_optional(model=sa.Text, number=sa.Integer, based_on=sa.Integer, note=sa.Text),
        *define_required(created_at=TIMESTAMP, created_by=sa.Text, target=sa.Text, rules=sa.Integer),
        *define_required(training_rows=sa.BigInteger, holdout_rows=sa.BigInteger),
        *define_required(measured_by=sa.Text),
        *define_optional(accuracy=sa.Double, baseline=sa.Double, rmse=sa.Double),
        *define_required(spec=sa.JSON, schema=sa.JSON, report=sa.JSON),
        sa.ForeignKeyConstraint(["model"], ["rulewood_models.name"]),
        sa.UniqueConstraint("model", "number", name="rulewood_versions_number"),
        sqlite_autoincrement=True,
    )
    create_node_table(
        "rulewood_nodes",
        *define_optional(parent=sa.Integer),
        *define_required(position=sa.Integer),
        *define_optional(branch=sa.Text, categories=sa.JSON),
        *define_required(share=sa.Double),
        *define_optional(field=sa.Text, threshold=sa.Double, unknown_child=sa.Integer, stand_in=sa.JSON),
    )
    create_node_table(
        "rulewood_class_counts",
        sa.Column("class", sa.Text, nullable=False),
        *define_required(weight=sa.Double, training_rows=sa.BigInteger, holdout_rows=sa.BigInteger),
        *define_optional(weighted_rows=sa.Double),
        extra_key_columns=("class",),
    )
    create_node_table(
        "rulewood_rules",
        *define_required(id=sa.Text, text=sa.Text, outcome=sa.Text),
        *define_optional(confidence=sa.Double, risk=sa.Double, action=sa.Text),
        *define_required(override=sa.Boolean, where_sql=sa.Text),
    )
    op.create_index("rulewood_rules_by_id", "rulewood_rules", ["id"])
    create_node_table(
        "rulewood_conditions",
        *define_required(position=sa.Integer, field=sa.Text, text=sa.Text),
        *define_optional(above=sa.Double, at_most=sa.Double, categories=sa.JSON),
        *define_required(takes_unknown=sa.Boolean),
        *define_optional(stand_ins=sa.JSON),
        extra_key_columns=("position",),
    )
    create_node_table(
        "rulewood_statistics",
        *define_required(basis=sa.Text, rows=sa.BigInteger),
        *define_optional(correct=sa.BigInteger),
        *define_required(coverage=sa.Double),
        *define_optional(precision=sa.Double, interval_low=sa.Double, interval_high=sa.Double),
        *define_optional(lift=sa.Double, pessimistic_error=sa.Double),
        *define_optional(mean=sa.Double, spread=sa.Double, error=sa.Double),
        *define_optional(weighted_rows=sa.Double, weighted_correct=sa.Double),
        extra_key_columns=("basis",),
    )
    create_audit_table("rulewood_promotions", version=sa.Integer, action=sa.Text, reason=sa.Text)
    create_audit_table("rulewood_reviews", version=sa.Integer, verdict=sa.Text, reason=sa.Text)
    create_audit_table("rulewood_remarks", rule_id=sa.Text, kind=sa.Text, text=sa.Text)
    op.create_index("rulewood_remarks_by_rule", "rulewood_remarks", ["model", "rule_id"])
    create_audit_table("rulewood_settings", settings=sa.JSON)
    op.create_table(
        "rulewood_keys",
        sa.Column("name", sa.Text, primary_key=True),
        *define_required(role=sa.Text, digest=sa.Text, created_at=TIMESTAMP, created_by=sa.Text),
        *define_optional(revoked_at=TIMESTAMP),
    )
    op.create_table(
        "rulewood_sessions",
        sa.Column("digest", sa.Text, primary_key=True),
        *define_required(key=sa.Text, expires_at=TIMESTAMP),
        sa.ForeignKeyConstraint(["key"], ["rulewood_keys.name"]),
    )
    op.create_table(
        "rulewood_sources",
        sa.Column("name", sa.Text, primary_key=True),
        *define_required(url=sa.Text),
        *define_optional(password_env=sa.Text),
        *define_required(created_at=TIMESTAMP, created_by=sa.Text),
    )
    op.create_table(
        "rulewood_decisions",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *define_required(decided_at=TIMESTAMP, model=sa.Text, version=sa.Integer),
        *define_optional(record_key=sa.Text),
        *define_required(record=sa.JSON, rule_id=sa.Text, decision=sa.Text),
        *define_optional(confidence=sa.Double),
        sqlite_autoincrement=True,
    )
