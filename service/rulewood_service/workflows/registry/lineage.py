"""Load the lineage of versions, and reconstruct that of versions from earlier releases."""

import re

import sqlalchemy as sa

from rulewood.evaluation import Report
from rulewood_service.store.history import load_promotions, load_reviews
from rulewood_service.store.jobs import find_jobs
from rulewood_service.store.versions import catalog
from rulewood_service.store.versions.catalog import VersionSummary
from rulewood_service.store.versions.lineage import (
    ManualChange,
    VersionLineage,
    list_versions_without_lineage,
    load_version_lineage,
    load_version_lineages,
    record_lineage,
)
from rulewood_service.store.versions.loader import load_engine
from rulewood_service.workflows.registry.approval import ApprovalState
from rulewood_service.workflows.registry.manual_changes import Attribution, build_change, derive_manual_changes
from rulewood_service.workflows.registry.version_states import ModelHistory

# An edit's note before store format 0004: its reason, its changes to the tree, and its change to the overrides.
_RELEASED_NOTE_PATTERN = re.compile(
    r"(?:(?P<reason>.*?): )??(?:(?P<tree_edits>(?:rule \w+ gives|node \d+ (?:cuts|is)) .*)|overrides are replaced)",
    re.DOTALL,
)


def load_model_history(connection: sa.Connection, model_name: str) -> ModelHistory:
    """Return the promotions and reviews of a model that exists."""
    return ModelHistory(load_promotions(connection, model_name), load_reviews(connection, model_name))


def load_approval_state(connection: sa.Connection, model_name: str) -> ApprovalState:
    """Return the history of a model that exists, and the lineage of all its versions."""
    # The history is read first, so that every version that it refers to is loaded, even without the model's lock.
    history = load_model_history(connection, model_name)
    _reconstruct_missing_lineages(connection, model_name)
    return ApprovalState(history, load_version_lineages(connection, model_name))


def load_lineage(connection: sa.Connection, model_name: str, version_number: int) -> VersionLineage:
    """Return the parent and the manual changes of a version that exists."""
    _reconstruct_missing_lineages(connection, model_name)
    return load_version_lineage(connection, model_name, version_number)


def _reconstruct_missing_lineages(connection: sa.Connection, model_name: str) -> None:
    """Record the lineage of each version that has none. A migration cannot, because it takes the version's model."""
    lineages: dict[int, tuple[int | None, list[ManualChange]]] = {}
    for number in list_versions_without_lineage(connection, model_name):
        version = catalog.find_version(connection, model_name, number)
        summary = version.summary
        pins = Report.model_validate(catalog.load_report(connection, version)).pins
        parent = summary.based_on or _infer_parent(connection, summary)
        if parent in lineages:
            _, parent_changes = lineages[parent]
        else:
            parent_changes = load_version_lineage(connection, model_name, parent).manual_changes if parent else []
        note_match = _RELEASED_NOTE_PATTERN.fullmatch(summary.note or "") if summary.based_on else None
        reason = note_match["reason"] if note_match else None
        attribution = Attribution(number, summary.created_by, summary.created_at, reason or "")

        changes = []
        if parent_changes or version.spec.options.override or (pins and pins.nodes):
            model = load_engine(connection, version).tree_model
            base_model = None
            if summary.based_on:
                base_model = load_engine(connection, catalog.find_version(connection, model_name, parent)).tree_model
            changes = derive_manual_changes(model, pins, parent_changes, base_model, attribution)
        if pins is None and note_match and note_match["tree_edits"]:
            changes.append(build_change("untracked", str(number), "edit of the learned rules", attribution))
        lineages[number] = parent, changes
    # The first write takes SQLite's write lock, which blocks the decision log, so no model is loaded after it.
    for number, (parent, changes) in lineages.items():
        record_lineage(connection, model_name, number, parent, changes)


def _infer_parent(connection: sa.Connection, summary: VersionSummary) -> int | None:
    """Return the version that a job retrained, or else the one whose overrides training would have carried over."""
    jobs = find_jobs(connection, None, model=summary.model)
    findings_by_version = {job.version: job.findings for job in jobs if job.findings}
    if summary.version in findings_by_version:
        return findings_by_version[summary.version].against
    history = load_model_history(connection, summary.model).truncate_at(summary.created_at)
    for number in range(summary.version - 1, 0, -1):
        state = history.get_state(number)
        if state == "live" or (state in ("pending", "approved") and number not in findings_by_version):
            return number
    return None
