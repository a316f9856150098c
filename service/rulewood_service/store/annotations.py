"""Comments, review statuses and labels on rules.

They are keyed by rule id, so they apply to every version. A label is also keyed by action, because a rule keeps its id
when its risk moves to another band.
"""

from collections.abc import Collection
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from rulewood.core import FrozenModel
from rulewood_service.store.tables import annotations, rules

AnnotationKind = Literal["comment", "mark", "label"]

# This query is built once, because every explanation runs it.
_SELECT_LATEST_LABEL = (
    sa.select(annotations.c.text)
    .filter_by(model=sa.bindparam("model_name"), rule_id=sa.bindparam("rule"), kind="label")
    .where(annotations.c.action.is_not_distinct_from(sa.bindparam("action")))
    .order_by(annotations.c.id.desc())
    .limit(1)
)


class Remark(FrozenModel):
    """An annotation on a rule: a comment, a review status (`mark`) or a label."""

    rule_id: str
    kind: AnnotationKind
    text: str
    made_at: datetime
    made_by: str
    action: str | None = None
    """For a label in a model with bands, the action that it was written for. It applies to no other action."""


def insert_annotation(connection: sa.Connection, model: str, annotation: Remark) -> None:
    """Append an annotation. A review status or label supersedes the rule's previous one."""
    connection.execute(annotations.insert().values(model=model, **annotation.model_dump()))


def load_annotations(connection: sa.Connection, model: str, rule_id: str) -> list[Remark]:
    """Return all annotations on a rule, oldest first."""
    query = annotations.select().filter_by(model=model, rule_id=rule_id)
    # An annotation that was copied from another rule id keeps its original time.
    query = query.order_by(annotations.c.made_at, annotations.c.id)
    return [Remark.model_validate(row) for row in connection.execute(query).mappings()]


def load_model_annotations(connection: sa.Connection, model: str) -> list[Remark]:
    """Return the annotations on all of a model's rules, oldest first."""
    query = annotations.select().filter_by(model=model).order_by(annotations.c.id)
    return [Remark.model_validate(row) for row in connection.execute(query).mappings()]


def load_review_statuses(connection: sa.Connection, model: str) -> dict[str, str]:
    """Return each rule's current review status by rule id."""
    return dict(connection.execute(select_latest_annotations(model, "mark")).all())


def load_rule_labels(connection: sa.Connection, model: str, version_id: int) -> dict[str, str]:
    """Return, by rule id, the current labels for the actions that the rules have in a version."""
    query = select_latest_annotations(model, "label").where(
        rules.c.version_id == version_id,
        rules.c.id == annotations.c.rule_id,
        rules.c.action.is_not_distinct_from(annotations.c.action),
    )
    return dict(connection.execute(query).all())


def select_latest_annotations(
    model: str, kind: AnnotationKind, texts: Collection[str] | None = None
) -> sa.Select[str, str]:
    """Return a query for the rule id and text of each rule's latest annotation of `kind`.

    A rule is omitted if that text is not in `texts`, or by default if it is empty, which means that it was cleared.
    """
    latest_ids = sa.select(sa.func.max(annotations.c.id)).filter_by(model=model, kind=kind)
    latest_ids = latest_ids.group_by(annotations.c.rule_id, annotations.c.action)
    text_filter = annotations.c.text != "" if texts is None else annotations.c.text.in_(texts)
    return sa.select(annotations.c.rule_id, annotations.c.text).where(annotations.c.id.in_(latest_ids), text_filter)


def get_rule_label(connection: sa.Connection, model: str, rule_id: str, action: str | None) -> str | None:
    """Return the current label of a rule for `action`, or None if it has none."""
    return connection.scalar(_SELECT_LATEST_LABEL, {"model_name": model, "rule": rule_id, "action": action}) or None
