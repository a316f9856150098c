"""The store's table definitions. Every change needs a migration, and a test checks that the two agree."""

from datetime import UTC, datetime
from typing import Any, override

import sqlalchemy as sa

metadata = sa.MetaData()

# SQLite autoincrements only a column of type INTEGER, which has 64 bits there.
_DECISION_ID_TYPE = sa.BigInteger().with_variant(sa.Integer, "sqlite")


class UtcDateTime(sa.TypeDecorator[datetime]):
    """A timestamp that is always read in UTC. SQLite stores no time zone, and PostgreSQL returns the session's."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    @override
    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


def _define_required(name: str, column_type: Any, *constraints: Any) -> sa.Column[Any]:
    """Return a NOT NULL column."""
    return sa.Column(name, column_type, *constraints, nullable=False)


def _define_node_table(name: str, *columns: Any) -> sa.Table:
    """Return a table whose primary key starts with a version's id and a node index."""
    return sa.Table(
        name,
        metadata,
        sa.Column("version_id", sa.Integer, sa.ForeignKey("rulewood_versions.id"), primary_key=True),
        sa.Column("node", sa.Integer, primary_key=True),
        *columns,
    )


def _define_audit_table(name: str, *columns: Any) -> sa.Table:
    """Return an append-only table of user actions on a model. The row with the highest id is the current one."""
    return sa.Table(
        name,
        metadata,
        sa.Column("id", sa.Integer, primary_key=True),
        _define_required("model", sa.Text, sa.ForeignKey("rulewood_models.name")),
        _define_required("made_at", UtcDateTime),
        _define_required("made_by", sa.Text),
        *columns,
    )


def _define_aggregate_table(name: str, *columns: Any) -> sa.Table:
    """Return a table of running totals over the decision log. They remain after the decisions are deleted."""
    return sa.Table(
        name,
        metadata,
        sa.Column("model", sa.Text, primary_key=True),
        *columns,
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("first_id", sa.BigInteger),
        sa.Column("last_id", sa.BigInteger),
        _define_required("decisions", sa.BigInteger),
        _define_required("actuals", sa.BigInteger),
        _define_required("loss", sa.Double),
        _define_required("loss_squared", sa.Double),
    )


models = sa.Table(
    "rulewood_models",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    _define_required("live_version", sa.Integer),
    _define_required("created_at", UtcDateTime),
)

# `model` and `number` are null while a version's rows are still being written.
versions = sa.Table(
    "rulewood_versions",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("model", sa.Text, sa.ForeignKey("rulewood_models.name")),
    sa.Column("number", sa.Integer),
    _define_required("created_at", UtcDateTime),
    _define_required("created_by", sa.Text),
    sa.Column("based_on", sa.Integer),
    sa.Column("note", sa.Text),
    _define_required("target", sa.Text),
    _define_required("rules", sa.Integer),
    _define_required("training_rows", sa.BigInteger),
    _define_required("holdout_rows", sa.BigInteger),
    _define_required("measured_by", sa.Text),
    sa.Column("accuracy", sa.Double),
    sa.Column("baseline", sa.Double),
    sa.Column("rmse", sa.Double),
    _define_required("spec", sa.JSON),
    _define_required("schema", sa.JSON),
    _define_required("report", sa.JSON),
    sa.Column("fingerprint", sa.Text),
    sa.Column("training_set", sa.JSON(none_as_null=True)),
    sa.Column("calibration", sa.JSON(none_as_null=True)),
    sa.Column("parent", sa.Integer),
    sa.Column("manual_changes", sa.JSON(none_as_null=True)),
    sa.Column("row_signatures", sa.LargeBinary),
    sa.Column("source_layout", sa.JSON(none_as_null=True)),
    sa.UniqueConstraint("model", "number", name="rulewood_versions_number"),
    sqlite_autoincrement=True,
)

nodes = _define_node_table(
    "rulewood_nodes",
    sa.Column("parent", sa.Integer),
    _define_required("position", sa.Integer),
    sa.Column("branch", sa.Text),
    sa.Column("categories", sa.JSON(none_as_null=True)),
    _define_required("share", sa.Double),
    sa.Column("field", sa.Text),
    sa.Column("threshold", sa.Double),
    sa.Column("unknown_child", sa.Integer),
    sa.Column("stand_in", sa.JSON(none_as_null=True)),
)

class_counts = _define_node_table(
    "rulewood_class_counts",
    sa.Column("class", sa.Text, primary_key=True),
    _define_required("weight", sa.Double),
    _define_required("training_rows", sa.BigInteger),
    _define_required("holdout_rows", sa.BigInteger),
    sa.Column("weighted_rows", sa.Double),
)

rules = _define_node_table(
    "rulewood_rules",
    _define_required("id", sa.Text),
    _define_required("text", sa.Text),
    _define_required("outcome", sa.Text),
    sa.Column("confidence", sa.Double),
    sa.Column("risk", sa.Double),
    sa.Column("action", sa.Text),
    _define_required("override", sa.Boolean),
    _define_required("where_sql", sa.Text),
    sa.Index("rulewood_rules_by_id", "id"),
)

conditions = _define_node_table(
    "rulewood_conditions",
    sa.Column("position", sa.Integer, primary_key=True),
    _define_required("field", sa.Text),
    _define_required("text", sa.Text),
    sa.Column("above", sa.Double),
    sa.Column("at_most", sa.Double),
    sa.Column("categories", sa.JSON(none_as_null=True)),
    _define_required("takes_unknown", sa.Boolean),
    sa.Column("stand_ins", sa.JSON(none_as_null=True)),
)

statistics = _define_node_table(
    "rulewood_statistics",
    sa.Column("basis", sa.Text, primary_key=True),
    _define_required("rows", sa.BigInteger),
    sa.Column("correct", sa.BigInteger),
    _define_required("coverage", sa.Double),
    sa.Column("precision", sa.Double),
    sa.Column("interval_low", sa.Double),
    sa.Column("interval_high", sa.Double),
    sa.Column("lift", sa.Double),
    sa.Column("pessimistic_error", sa.Double),
    sa.Column("mean", sa.Double),
    sa.Column("spread", sa.Double),
    sa.Column("error", sa.Double),
    sa.Column("weighted_rows", sa.Double),
    sa.Column("weighted_correct", sa.Double),
)

promotions = _define_audit_table(
    "rulewood_promotions",
    _define_required("version", sa.Integer),
    _define_required("action", sa.Text),
    _define_required("reason", sa.Text),
)

reviews = _define_audit_table(
    "rulewood_reviews",
    _define_required("version", sa.Integer),
    _define_required("verdict", sa.Text),
    _define_required("reason", sa.Text),
)

annotations = _define_audit_table(
    "rulewood_remarks",
    _define_required("rule_id", sa.Text),
    _define_required("kind", sa.Text),
    _define_required("text", sa.Text),
    sa.Column("action", sa.Text),
    sa.Index("rulewood_remarks_by_rule", "model", "rule_id"),
)

settings = _define_audit_table("rulewood_settings", _define_required("settings", sa.JSON))

keys = sa.Table(
    "rulewood_keys",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    _define_required("role", sa.Text),
    _define_required("digest", sa.Text),
    _define_required("created_at", UtcDateTime),
    _define_required("created_by", sa.Text),
    sa.Column("revoked_at", UtcDateTime),
)

sessions = sa.Table(
    "rulewood_sessions",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    _define_required("key", sa.Text, sa.ForeignKey("rulewood_keys.name")),
    _define_required("expires_at", UtcDateTime),
)

sources = sa.Table(
    "rulewood_sources",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    _define_required("url", sa.Text),
    sa.Column("password_env", sa.Text),
    _define_required("created_at", UtcDateTime),
    _define_required("created_by", sa.Text),
)

# Foreign keys and indexes slow down every decision, so the log has only the index that matching actuals requires.
_HAS_RECORD_KEY = sa.text("record_key IS NOT NULL")
decisions = sa.Table(
    "rulewood_decisions",
    metadata,
    sa.Column("id", _DECISION_ID_TYPE, primary_key=True),
    _define_required("decided_at", UtcDateTime),
    _define_required("model", sa.Text),
    _define_required("version", sa.Integer),
    sa.Column("record_key", sa.Text),
    _define_required("record", sa.JSON),
    _define_required("rule_id", sa.Text),
    _define_required("decision", sa.Text),
    sa.Column("confidence", sa.Double),
    sa.Column("action", sa.Text),
    sa.Column("risk", sa.Double),
    sa.Column("trial", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("raw_record", sa.JSON(none_as_null=True)),
    sa.Index("rulewood_decisions_by_key", "record_key", sqlite_where=_HAS_RECORD_KEY, postgresql_where=_HAS_RECORD_KEY),
    sqlite_autoincrement=True,
)

idempotency_keys = sa.Table(
    "rulewood_idempotency_keys",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    _define_required("request_digest", sa.Text),
    _define_required("created_at", UtcDateTime),
    _define_required("version", sa.Integer),
    _define_required("trial", sa.Boolean),
    _define_required("decision_ids", sa.JSON),
    sa.Index("rulewood_idempotency_keys_by_age", "created_at"),
)

actuals = sa.Table(
    "rulewood_actuals",
    metadata,
    sa.Column("decision_id", _DECISION_ID_TYPE, primary_key=True, autoincrement=False),
    _define_required("actual", sa.Text),
    _define_required("loss", sa.Double),
    _define_required("made_at", UtcDateTime),
    _define_required("made_by", sa.Text),
    sa.Column("observed_at", UtcDateTime),
)


hourly_aggregates = _define_aggregate_table(
    "rulewood_hours", sa.Column("hour", UtcDateTime, primary_key=True), sa.Column("bins", sa.JSON(none_as_null=True))
)

rule_aggregates = _define_aggregate_table("rulewood_firings", sa.Column("rule_id", sa.Text, primary_key=True))

# `day` is the decision's date in UTC, in ISO 8601. `action` is empty if none was logged, and `actual` in regression.
daily_actuals = sa.Table(
    "rulewood_daily_actuals",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("day", "rule_id", "action", "actual")),
    _define_required("actuals", sa.BigInteger),
    *(_define_required(name, sa.Double) for name in ("loss", "loss_squared", "actual_sum")),
)

drift_checks = sa.Table(
    "rulewood_drift_checks",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    _define_required("pending_changes", sa.BigInteger),
    sa.Column("checked_at", UtcDateTime),
    sa.Column("status", sa.Text),
    sa.Column("drifted_subjects", sa.JSON(none_as_null=True)),
)

source_checks = sa.Table(
    "rulewood_source_checks",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    _define_required("version", sa.Integer),
    _define_required("checked_at", UtcDateTime),
    sa.Column("error", sa.Text),
)

_IS_UNFINISHED = sa.text("finished_at IS NULL")
jobs = sa.Table(
    "rulewood_jobs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    _define_required("model", sa.Text, sa.ForeignKey("rulewood_models.name")),
    _define_required("fresh", sa.Boolean),
    _define_required("made_at", UtcDateTime),
    _define_required("made_by", sa.Text),
    _define_required("status", sa.Text),
    sa.Column("stage", sa.Text),
    sa.Column("progress", sa.Double),
    sa.Column("finished_at", UtcDateTime),
    sa.Column("version", sa.Integer),
    sa.Column("message", sa.Text),
    sa.Column("findings", sa.JSON(none_as_null=True)),
    sa.Index("rulewood_jobs_open", "model", unique=True, sqlite_where=_IS_UNFINISHED, postgresql_where=_IS_UNFINISHED),
    sqlite_autoincrement=True,
)

events = sa.Table(
    "rulewood_events",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    _define_required("subject", sa.Text),
    _define_required("kind", sa.Text),
    sa.Column("model", sa.Text),
    _define_required("made_at", UtcDateTime),
    _define_required("message", sa.Text),
    _define_required("detail", sa.JSON),
    sa.Column("delivery", sa.Text),
    sa.Column("webhook_id", sa.BigInteger),
    sa.UniqueConstraint("subject", name="rulewood_events_subject"),
    sqlite_autoincrement=True,
)

storage_sizes = sa.Table(
    "rulewood_sizes",
    metadata,
    sa.Column("measured_at", UtcDateTime, primary_key=True),
    _define_required("bytes", sa.BigInteger),
)

state = sa.Table(
    "rulewood_state",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("number", sa.BigInteger),
    sa.Column("text", sa.Text),
)

# The tables that hold the contents of a version.
VERSION_CHILD_TABLES = (nodes, class_counts, rules, conditions, statistics)
