"""Read-only queries for models, versions, rules and their history.

Wherever a function takes a `version_number`, None means the live version unless its docstring says otherwise.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from math import inf
from typing import Any

import sqlalchemy as sa

from rulewood.core import Field, FrozenModel, decode_value
from rulewood.evaluation import Report, format_action_totals, format_timestamp
from rulewood.model import ManualEdit, list_actions
from rulewood_service.errors import NotFoundError
from rulewood_service.spec import Spec
from rulewood_service.store import history
from rulewood_service.store.checks import find_drifted_versions
from rulewood_service.store.database import Store
from rulewood_service.store.decisions.log import count_recent_decisions
from rulewood_service.store.history import Promotion, Review
from rulewood_service.store.jobs import JobStatus, find_jobs
from rulewood_service.store.settings import load_settings
from rulewood_service.store.versions import catalog, loader
from rulewood_service.store.versions.catalog import ModelSummary, VersionSummary
from rulewood_service.store.versions.lineage import ManualChange
from rulewood_service.store.versions.loader import StoredRule
from rulewood_service.store.versions.rule_search import RuleQuery, count_flagged_rules, find_rules
from rulewood_service.workflows.privacy import mask_report, mask_rules
from rulewood_service.workflows.registry.lineage import load_lineage, load_model_history
from rulewood_service.workflows.registry.rule_sql import add_rule_sql, load_source_layout
from rulewood_service.workflows.registry.version_states import VersionState


class Page[Item](FrozenModel):
    """One page of a list, with the total number of items in the list."""

    items: list[Item]
    total: int
    offset: int
    limit: int | None


class RulePage(Page[StoredRule]):
    """One page of a version's rules."""

    version: int
    """The version that was listed. Pass it when requesting later pages, in case another version goes live."""


class VersionEntry(VersionSummary):
    """A version with its state."""

    state: VersionState


class VersionDetail(VersionEntry):
    """A version with its lineage, training spec and report."""

    parent: int | None
    """The version that this one was edited or retrained from, or whose overrides it took over."""
    manual_changes: list[ManualChange]
    """The changes that people made and that this version contains, whichever version introduced them."""
    spec: Spec
    report: Report


class Health(ModelSummary):
    """A model with indicators of what needs attention."""

    thin_rules: int
    """The number of live rules with low support."""
    worse_rules: int
    """The number of live rules that perform worse on the holdout set."""
    reviewed_rules: int
    waiting_version: int | None
    """The latest version, if it has neither been live nor been rejected."""
    recent_decisions: int
    """The model's decisions among the latest 100,000 decisions of all models."""
    last_decided_at: datetime | None
    drifted: bool
    """Whether the live version was drifting at the worker's latest check."""
    last_job: JobStatus | None


def list_models(store: Store, offset: int = 0, limit: int | None = None) -> Page[ModelSummary]:
    """Return a page of the store's models."""
    with store.begin_transaction() as connection:
        models = catalog.list_models(connection, offset, limit)
        total = len(history.get_live_versions(connection))
    return Page[ModelSummary](items=models, total=total, offset=offset, limit=limit)


def list_versions(store: Store, model_name: str, offset: int = 0, limit: int | None = None) -> Page[VersionEntry]:
    """Return a page of a model's versions, oldest first."""
    with store.begin_transaction() as connection:
        total = catalog.count_versions(connection, model_name)
        versions = catalog.list_versions(connection, model_name, offset, limit)
        model_history = load_model_history(connection, model_name)
    entries = [VersionEntry(**dict(version), state=model_history.get_state(version.version)) for version in versions]
    return Page[VersionEntry](items=entries, total=total, offset=offset, limit=limit)


def list_promotions(
    store: Store, model_name: str, offset: int = 0, limit: int | None = None, at: datetime | None = None
) -> Page[Promotion]:
    """Return a page of a model's promotions and rollbacks, oldest first.

    With `at`, only the one that was in effect at that time is returned. A naive `at` is interpreted as UTC.
    """
    with store.begin_transaction() as connection:
        catalog.check_model_exists(connection, model_name)
        promotions = history.load_promotions(connection, model_name)
    if at is not None:
        cutoff = at if at.tzinfo else at.replace(tzinfo=UTC)
        earlier_promotions = [promotion for promotion in promotions if promotion.made_at <= cutoff]
        promotions = earlier_promotions[-1:]
    return Page[Promotion](items=promotions[offset:][:limit], total=len(promotions), offset=offset, limit=limit)


def list_reviews(store: Store, model_name: str) -> list[Review]:
    """Return the approvals and rejections of all the model's versions, oldest first."""
    with store.begin_transaction() as connection:
        catalog.check_model_exists(connection, model_name)
        return history.load_reviews(connection, model_name)


def list_rules(
    store: Store,
    model_name: str,
    version_number: int | None,
    offset: int = 0,
    limit: int | None = None,
    query: RuleQuery | None = None,
    *,
    include_sql: bool = False,
    max_sql_length: float = inf,
) -> RulePage:
    """Return a page of a version's rules, filtered and sorted by `query`.

    Args:
        include_sql: Whether to generate each rule's `where` and `select`, which are otherwise empty.
        max_sql_length: Once the rules have this many characters of SQL, the page ends and its `limit` is reduced.
    """
    with store.begin_transaction() as connection:
        version = catalog.find_version(connection, model_name, version_number)
        matches, total = find_rules(connection, version, query or RuleQuery(), offset, limit)
        rules = loader.load_rules(connection, version, matches)
        if include_sql:
            rules = add_rule_sql(connection, version, rules, max_sql_length)
        if private_fields := load_settings(connection, model_name).private:
            rules = mask_rules(rules, version, load_source_layout(connection, version), private_fields)
    if len(rules) < len(matches):
        limit = len(rules)
    return RulePage(items=rules, total=total, offset=offset, limit=limit, version=version.summary.version)


def load_action_totals(store: Store, version: VersionDetail) -> tuple[list[str], list[list[str]]] | None:
    """Return the headings and the rows of a version's totals by action, or None if it has no bands."""
    actions = list_actions(version.spec.options)
    if not actions:
        return None
    rules = list_rules(store, version.model, version.version).items
    return format_action_totals(rules, actions, version.target, version.report.evaluation)


def convert_manual_changes(changes: Iterable[ManualChange]) -> list[ManualEdit]:
    """Return `changes` in the form that reports and exports show, with an entry for each retained rule."""
    edits = []
    for change in changes:
        timestamp = format_timestamp(change.made_at)
        edit = ManualEdit(change.kind, change.node, change.description, change.made_by, timestamp, change.reason)
        edits += [edit, *edit.derive_retained_edits(change.retained_nodes)]
    return edits


def find_rule(
    store: Store, model_name: str, version_number: int | None, rule_id: str
) -> tuple[int, StoredRule, list[int]]:
    """Look up a rule by its id.

    If `version_number` is None, the rule is read from the live version, or else from the latest version that has it.

    Returns:
        The number of the version that was read, the rule, and the numbers of all versions that have the rule.
    """
    with store.begin_transaction() as connection:
        selected_version = catalog.find_version(connection, model_name, version_number).summary.version
        versions_with_rule = catalog.find_versions_with_rule(connection, model_name, rule_id)
    if selected_version not in versions_with_rule:
        if version_number is not None:
            raise NotFoundError(f'Version {selected_version} has no rule "{rule_id[:40]}".')
        if not versions_with_rule:
            raise NotFoundError(f'The model has no rule "{rule_id[:40]}".')
        selected_version = versions_with_rule[-1]
    page = list_rules(store, model_name, selected_version, query=RuleQuery(id=rule_id), include_sql=True)
    return page.version, page.items[0], versions_with_rule


def list_model_health(store: Store) -> list[Health]:
    """Return the health indicators of every model."""
    health_reports = []
    with store.begin_transaction() as connection:
        traffic_by_model = count_recent_decisions(connection)
        drifted_versions = find_drifted_versions(connection)
        for model in catalog.list_models(connection, 0, None):
            live_version = catalog.find_version(connection, model.name)
            low_support_count, degraded_count, reviewed_count = count_flagged_rules(connection, live_version)
            decision_count, last_decided_at = traffic_by_model.get(model.name, (0, None))
            latest_jobs = find_jobs(connection, 1, model=model.name)
            health = Health(
                **dict(model),
                thin_rules=low_support_count,
                worse_rules=degraded_count,
                reviewed_rules=reviewed_count,
                waiting_version=_find_pending_version(connection, model.name),
                recent_decisions=decision_count,
                last_decided_at=last_decided_at,
                drifted=(model.name, model.live_version) in drifted_versions,
                last_job=latest_jobs[0].status if latest_jobs else None,
            )
            health_reports.append(health)
    return health_reports


def _find_pending_version(connection: sa.Connection, model_name: str) -> int | None:
    """Return the number of the latest unrejected version, if it is newer than every version that has been live."""
    latest = catalog.find_latest_version(connection, model_name, exclude_job_candidates=False)
    max_promoted_version = max(promotion.version for promotion in history.load_promotions(connection, model_name))
    return latest.version if latest and latest.version > max_promoted_version else None


def describe_version(
    store: Store, model_name: str, version_number: int | None, *, masked: bool = True
) -> VersionDetail:
    """Return a version's summary, state, lineage, spec and training report. Only show it if it is `masked`."""
    with store.begin_transaction() as connection:
        version = catalog.find_version(connection, model_name, version_number)
        report = Report.model_validate(catalog.load_report(connection, version))
        if masked:
            report = mask_report(report, load_settings(connection, model_name).private)
        lineage = load_lineage(connection, model_name, version.summary.version)
        state = load_model_history(connection, model_name).get_state(lineage.number)
    return VersionDetail(
        **dict(version.summary),
        state=state,
        parent=lineage.parent,
        manual_changes=lineage.manual_changes,
        spec=version.spec,
        report=report,
    )


def describe_latest_version(store: Store, model_name: str) -> VersionDetail:
    """Return the latest version that has been neither rejected nor rolled back."""
    with store.begin_transaction() as connection:
        catalog.check_model_exists(connection, model_name)
        latest = catalog.find_latest_version(connection, model_name)
    return describe_version(store, model_name, latest.version if latest else None)


def build_record_schema(store: Store, model_name: str, version_number: int | None) -> dict[str, Any]:
    """Return a JSON Schema for the records that a version accepts."""
    with store.begin_transaction() as connection:
        version = catalog.find_version(connection, model_name, version_number)
        private_fields = load_settings(connection, model_name).private
    key_schema = {"type": ["string", "number", "null"], "description": "Identifies the record in the decision log."}
    properties: dict[str, Any] = dict.fromkeys(version.schema.key, key_schema)
    for field in version.schema.fields:
        properties[field.name] = _build_field_schema(field, is_private=field.name in private_fields)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": model_name,
        "description": f"A record for version {version.summary.version}. An absent or null field is missing.",
        "type": "object",
        "minProperties": 1,
        "properties": properties,
    }


def _build_field_schema(field: Field, is_private: bool) -> dict[str, Any]:
    """Return a field's JSON Schema. That of a private field omits its categories and its training range."""
    if field.is_boolean:
        return {"type": ["boolean", "null"]}
    if field.kind == "category":
        scalar_types = ["string", "number", "boolean", "null"]
        if is_private:
            return {"type": scalar_types}
        unseen_schema = {"type": scalar_types, "description": "Decided as unknown, with a note."}
        return {"anyOf": [{"enum": list(field.all_categories)}, unseen_schema]}
    schema: dict[str, Any]
    if field.kind == "number":
        schema = {"type": ["number", "null"]}
    else:
        schema = {"type": ["string", "null"], "format": "date" if field.kind == "date" else "date-time"}
    if field.low is not None and field.high is not None and not is_private:
        low = decode_value(field.kind, field.low)
        high = decode_value(field.kind, field.high)
        schema["description"] = f"From {low} to {high} in training."
    return schema
