"""Expressions for reading the decision log."""

from typing import Any

import sqlalchemy as sa

from rulewood_service.store.tables import decisions, rules, versions

# A trial is a decision by a version that had not been released. Every other decision is traffic.
IS_TRAFFIC = sa.not_(decisions.c.trial)
# The record as it was sent. `raw_record` is set only where `record` had to be altered to keep it queryable.
SENT_RECORD = sa.func.coalesce(decisions.c.raw_record, decisions.c.record)

_VERSION_RULES = rules.join(versions, versions.c.id == rules.c.version_id)
_RULE_KEY = versions.c.model, versions.c.number, rules.c.id
_BLENDING_VERSION_KEYS = sa.select(versions.c.model, versions.c.number).where(
    versions.c.spec["options"]["missing"].as_string() == "blend",
    sa.exists().where(rules.c.version_id == versions.c.id, rules.c.action.is_not(None)),
)
# The action of a blended decision can differ from its rule's, so only a replay recovers one that was not logged.
_NEEDS_REPLAY = decisions.c.action.is_(None) & sa.tuple_(*decisions.c["model", "version"]).in_(_BLENDING_VERSION_KEYS)
_FIRED_RULE_KEY = decisions.c.model, decisions.c.version, decisions.c.rule_id


def build_action_filter(action: str) -> sa.ColumnElement[bool]:
    """Return the condition that a decision's action is `action`, or is unknown until a replay."""
    rule_keys = sa.select(*_RULE_KEY).select_from(_VERSION_RULES).where(rules.c.action == action)
    has_matching_rule = sa.tuple_(*_FIRED_RULE_KEY).in_(rule_keys)
    return (decisions.c.action == action) | (decisions.c.action.is_(None) & has_matching_rule) | _NEEDS_REPLAY


def _coalesce_with_rule(name: str) -> sa.Label[Any]:
    """Return a column of the log, or else that of the fired rule, because formats before 0004 did not log it."""
    is_fired_rule = sa.tuple_(*_RULE_KEY) == sa.tuple_(*_FIRED_RULE_KEY)
    rule_value = sa.select(rules.c[name]).select_from(_VERSION_RULES).where(is_fired_rule, rules.c.action.is_not(None))
    return sa.func.coalesce(decisions.c[name], rule_value.limit(1).correlate(decisions).scalar_subquery()).label(name)


LOGGED_COLUMNS = (
    *decisions.c["id", "decided_at", "model", "version", "record_key", "rule_id", "decision", "confidence", "trial"],
    SENT_RECORD.label("record"),
    _coalesce_with_rule("action"),
    _coalesce_with_rule("risk"),
    _NEEDS_REPLAY.label("needs_replay"),
)
