"""Add the lineage of versions, actions and trials in the decision log, and idempotency keys."""

import re
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

# The escape of a NUL character. After an odd number of backslashes, the same characters are ordinary text.
_NUL_ESCAPE_PATTERN = r"(?<!\\)((?:\\\\)*)\\u0000"
_REPLACE_NUL_CHARACTERS = sa.text(
    "UPDATE rulewood_decisions"
    " SET raw_record = record, record = CAST(regexp_replace(CAST(record AS text), :pattern, :replacement, 'g') AS json)"
    " WHERE strpos(CAST(record AS text), :escape) > 0"
).bindparams(pattern=_NUL_ESCAPE_PATTERN, replacement=r"\1\\ufffd", escape=r"\u0000")

# For each branch from the root to a node, its categories, or else its position among its siblings.
type _Path = list[set[Any]]


def upgrade() -> None:
    """Add the columns and tables."""
    _add_lineage()
    _add_observation_columns()
    _add_source_layout()
    _extend_decision_log()
    _mark_trials()
    _add_label_actions()
    _separate_retained_outcomes()
    _create_idempotency_keys()
    _create_monitoring_tables()


def _create_monitoring_tables() -> None:
    """Create the tables of the worker's checks and of the daily totals, which one query over the actuals fills."""
    op.create_table(
        "rulewood_drift_checks",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("pending_changes", sa.BigInteger, nullable=False),
        sa.Column("checked_at", sa.DateTime(timezone=True)),
        sa.Column("status", sa.Text),
        sa.Column("drifted_subjects", sa.JSON(none_as_null=True)),
    )
    op.create_table(
        "rulewood_source_checks",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("checked_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("error", sa.Text),
    )
    op.create_table(
        "rulewood_daily_actuals",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("day", "rule_id", "action", "actual")),
        sa.Column("actuals", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("loss", "loss_squared", "actual_sum")),
    )
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    day = "substr(decided_at, 1, 10)" if is_sqlite else "to_char(decided_at AT TIME ZONE 'UTC', 'YYYY-MM-DD')"
    op.execute(
        f"INSERT INTO rulewood_daily_actuals SELECT model, version, {day}, rule_id, '',"
        " CASE WHEN confidence IS NULL THEN '' ELSE actual END, count(*), sum(loss), sum(loss * loss),"
        " sum(CASE WHEN confidence IS NULL THEN CAST(actual AS double precision) ELSE 0 END)"
        " FROM rulewood_actuals JOIN rulewood_decisions ON id = decision_id WHERE NOT trial GROUP BY 1, 2, 3, 4, 6"
    )


def _add_lineage() -> None:
    """Add the columns of a version's lineage. That of an existing version is reconstructed when it is first needed."""
    op.add_column("rulewood_versions", sa.Column("parent", sa.Integer))
    op.add_column("rulewood_versions", sa.Column("manual_changes", sa.JSON(none_as_null=True)))


def _add_observation_columns() -> None:
    """Add the columns for replay, dated actuals and webhook ids. They are null in existing rows."""
    op.add_column("rulewood_versions", sa.Column("row_signatures", sa.LargeBinary))
    op.add_column("rulewood_actuals", sa.Column("observed_at", sa.DateTime(timezone=True)))
    op.add_column("rulewood_events", sa.Column("webhook_id", sa.BigInteger))


def _add_source_layout() -> None:
    """Add the column that rules' SQL is generated from. It stays null in existing versions."""
    op.add_column("rulewood_versions", sa.Column("source_layout", sa.JSON(none_as_null=True)))


def _extend_decision_log() -> None:
    """Add the log's columns. Only the logged records that contain a NUL character are rewritten."""
    op.add_column("rulewood_decisions", sa.Column("action", sa.Text))
    op.add_column("rulewood_decisions", sa.Column("risk", sa.Double))
    op.add_column("rulewood_decisions", sa.Column("trial", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("rulewood_decisions", sa.Column("raw_record", sa.JSON(none_as_null=True)))
    if op.get_bind().dialect.name == "postgresql":
        op.execute(_REPLACE_NUL_CHARACTERS)


def _mark_trials() -> None:
    """Mark the decisions of the versions that have never been live as trials, and remove them from the aggregates."""
    is_never_live = (
        "(model, version) IN (SELECT model, number FROM rulewood_versions"
        " EXCEPT SELECT model, version FROM rulewood_promotions)"
    )
    zero_totals = "decisions = 0, actuals = 0, loss = 0, loss_squared = 0"
    op.execute(f"UPDATE rulewood_decisions SET trial = true WHERE {is_never_live}")
    op.execute(f"UPDATE rulewood_firings SET {zero_totals} WHERE {is_never_live}")
    op.execute(f"UPDATE rulewood_hours SET {zero_totals}, bins = NULL WHERE {is_never_live}")


def _add_label_actions() -> None:
    """Give each current label its rule's action in the version that was live then, or else in the latest one."""
    op.add_column("rulewood_remarks", sa.Column("action", sa.Text))
    select_action = (
        "SELECT r.action FROM rulewood_rules r JOIN rulewood_versions v ON v.id = r.version_id"
        " WHERE v.model = rulewood_remarks.model AND r.id = rulewood_remarks.rule_id"
    )
    select_live_version = (
        "SELECT p.version FROM rulewood_promotions p"
        " WHERE p.model = v.model AND p.made_at <= rulewood_remarks.made_at ORDER BY p.id DESC LIMIT 1"
    )
    op.execute(
        f"UPDATE rulewood_remarks SET action = coalesce(({select_action} AND v.number = ({select_live_version})),"
        f" ({select_action} AND v.created_at <= rulewood_remarks.made_at ORDER BY v.number DESC LIMIT 1),"
        f" ({select_action} ORDER BY v.number LIMIT 1))"
        " WHERE id IN (SELECT max(id) FROM rulewood_remarks WHERE kind = 'label' GROUP BY model, rule_id)"
    )


def _separate_retained_outcomes() -> None:
    """Move the outcome pins that no edit's note asks for to `retained_outcomes`.

    Earlier releases also pinned the outcome of a rule below a moved threshold if its rows no longer supported it.
    """
    connection = op.get_bind()
    versions = sa.table(
        "rulewood_versions",
        *map(sa.column, ["id", "model", "number", "based_on", "note"]),
        sa.column("report", sa.JSON),
    )
    query = sa.select(*versions.c["id", "model", "number", "based_on", "note"], versions.c.report["pins"].label("pins"))
    rows = connection.execute(query.where(versions.c.number.is_not(None)).order_by(versions.c.number)).all()
    version_ids = {(row.model, row.number): row.id for row in rows}
    requested_paths: dict[int | None, list[_Path]] = {}
    for row in rows:
        if not (row.pins and row.pins["outcomes"]):
            continue
        paths = _load_rule_paths(row.id)
        pinned_paths = {node: path for node, path in paths.values() if node in row.pins["outcomes"]}
        retraining_match = re.match(r"Retrained from version (\d+) ", row.note or "")
        parent_id = version_ids.get((row.model, row.based_on or (retraining_match and int(retraining_match[1]))))
        if parent_id is None:  # The version was published, so its edits are unknown.
            requested_paths[row.id] = list(pinned_paths.values())
            continue
        parent_paths = _load_rule_paths(parent_id)
        rule_ids = parent_paths.keys() & re.findall(r"rule (\w+) gives ", row.note or "")
        candidates = [*requested_paths.get(parent_id, ()), *(parent_paths[rule_id][1] for rule_id in rule_ids)]
        outcomes = [
            node for node, path in pinned_paths.items() if any(_is_same_path(path, other) for other in candidates)
        ]
        requested_paths[row.id] = [pinned_paths[node] for node in outcomes]
        if retained_outcomes := sorted(pinned_paths.keys() - set(outcomes)):
            report = connection.execute(sa.select(versions.c.report).filter_by(id=row.id)).scalar_one()
            report["pins"] |= {"outcomes": sorted(outcomes), "retained_outcomes": retained_outcomes}
            connection.execute(versions.update().filter_by(id=row.id).values(report=report))


def _load_rule_paths(version_id: int) -> dict[str, tuple[int, _Path]]:
    """Return the node and the path of each learned rule of a version, by rule id."""
    query = sa.text(
        "SELECT node, parent, position, categories, id FROM rulewood_nodes"
        " LEFT JOIN rulewood_rules USING (version_id, node) WHERE version_id = :version_id ORDER BY node"
    ).columns(categories=sa.JSON)
    rows = op.get_bind().execute(query, {"version_id": version_id}).all()
    paths: dict[int, _Path] = {0: []}
    for row in rows[1:]:
        paths[row.node] = [*paths[row.parent], set(row.categories or [row.position])]
    return {row.id: (row.node, paths[row.node]) for row in rows if row.id}


def _is_same_path(path: _Path, other: _Path) -> bool:
    """Return whether each pair of branches overlaps. Retraining can add categories to a branch."""
    return len(path) == len(other) and not any(map(set.isdisjoint, path, other, strict=True))


def _create_idempotency_keys() -> None:
    op.create_table(
        "rulewood_idempotency_keys",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("request_digest", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("trial", sa.Boolean, nullable=False),
        sa.Column("decision_ids", sa.JSON, nullable=False),
    )
    op.create_index("rulewood_idempotency_keys_by_age", "rulewood_idempotency_keys", ["created_at"])
