"""Preview a manual edit on the source's rows, and save it as a new version."""

from collections.abc import Collection, Iterator

from rulewood.core import RulewoodError, format_suggestion, format_value
from rulewood.fitting import describe_constraint_violations
from rulewood.inference import Engine, find_overlaps
from rulewood.ruleset import RuleSet
from rulewood.training import Edit, apply_edit
from rulewood_service.store.database import Store
from rulewood_service.store.versions.lineage import ManualChange
from rulewood_service.store.versions.training_sets import load_training_set
from rulewood_service.store.versions.writer import UNPUBLISHED_VERSION, VersionOrigin, check_base_is_latest
from rulewood_service.workflows.datasets.profile import SourceProfile, profile_source
from rulewood_service.workflows.datasets.version_source import check_has_source
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.editing.diff import (
    compute_engine_effect,
    compute_rule_changes,
    list_comparison_warnings,
)
from rulewood_service.workflows.editing.schemas import EditRequest, Preview
from rulewood_service.workflows.privacy import check_edit_allowed, check_override_sizes, mask_errors, mask_overlaps
from rulewood_service.workflows.registry.annotation_transfer import carry_over_annotations, find_rule_successors
from rulewood_service.workflows.registry.annotations import get_settings
from rulewood_service.workflows.registry.manual_changes import summarize_changes
from rulewood_service.workflows.registry.queries import VersionDetail, describe_version
from rulewood_service.workflows.training.pipeline import store_version, trace_manual_changes


def preview_edit(
    store: Store, model_cache: ModelCache, model_name: str, request: EditRequest, is_admin: bool = False
) -> Preview:
    """Return how an edit would change the rules, the metrics and the decisions. Nothing is stored."""
    version = describe_version(store, model_name, request.version, masked=False)
    base_engine = model_cache.load(model_name, request.version).engine
    edited, profile = _apply_edit_on_source(store, version, base_engine, request.edit, is_admin)
    # An empty edit evaluates the base version on the same rows as the edited one.
    base_evaluation = apply_edit(base_engine.tree_model, Edit(), profile.table, profile.roles).report.evaluation
    private_fields = get_settings(store, model_name).private
    return Preview(
        summary=_summarize_edit(trace_manual_changes(edited, version, author="", base_model=base_engine.tree_model)),
        rules=compute_rule_changes(base_engine, edited.engine),
        before=base_evaluation,
        after=edited.report.evaluation,
        effect=compute_engine_effect(store, model_name, base_engine, edited.engine, version.spec),
        overlaps=mask_overlaps(find_overlaps(edited.engine), private_fields),
        warnings=[
            *list_comparison_warnings(version.report, edited.report, version.spec.options, edited.options),
            *describe_constraint_violations(edited.tree_model),
            *_iterate_edit_warnings(edited, request.edit, private_fields),
        ],
    )


def save_edit(
    store: Store, model_cache: ModelCache, model_name: str, request: EditRequest, author: str, is_admin: bool = False
) -> VersionDetail:
    """Apply an edit and store the result as a new version.

    Raises:
        StaleVersionError: If there is a later version than the edited one that `request.despite` does not acknowledge.
    """
    version = describe_version(store, model_name, request.version, masked=False)
    base_engine = model_cache.load(model_name, request.version).engine
    with store.begin_transaction() as connection:
        origin = VersionOrigin(
            author,
            based_on=version.version,
            parent=version.version,
            acknowledged_version=request.despite,
            training_set=load_training_set(connection, model_name, version.version),
        )
        # This fails early, before the source is read. The check is repeated under the model's lock.
        check_base_is_latest(connection, model_name, origin)

    edited, profile = _apply_edit_on_source(store, version, base_engine, request.edit, is_admin)
    if edited.engine.rule_refs == base_engine.rule_refs:
        raise RulewoodError("The edit changes no rule, so there is nothing to save.")
    reason = request.reason.strip().rstrip(".")
    changes = trace_manual_changes(edited, version, author, reason, base_engine.tree_model)
    successors = find_rule_successors(base_engine, edited.engine)
    origin = origin._replace(
        note=": ".join(text for text in (reason, _summarize_edit(changes)) if text),
        manual_changes=changes,
        on_publish=lambda connection, _: carry_over_annotations(connection, model_name, successors),
    )
    spec = version.spec.model_copy(update={"options": edited.options})
    return store_version(store, model_name, spec, edited, profile.build_layout(edited), origin)


def _summarize_edit(changes: list[ManualChange]) -> str:
    """Return a description of those `changes` that the edit introduces."""
    return summarize_changes([change for change in changes if change.version == UNPUBLISHED_VERSION])


def _apply_edit_on_source(
    store: Store, version: VersionDetail, engine: Engine, edit: Edit, is_admin: bool
) -> tuple[RuleSet, SourceProfile]:
    """Read the version's source, and return the edited rule set with the profile of the rows that were read.

    Raises:
        ForbiddenError: If the edit would query private values and `is_admin` is false.
    """
    check_has_source(version.spec)
    restricted_fields = () if is_admin else get_settings(store, version.model).private
    check_edit_allowed(engine, edit, restricted_fields)
    with mask_errors(restricted_fields):
        edited, profile = _recount_with_edit(store, version, engine, edit)
    check_override_sizes(engine, edited, restricted_fields)
    return edited, profile


def _recount_with_edit(
    store: Store, version: VersionDetail, engine: Engine, edit: Edit
) -> tuple[RuleSet, SourceProfile]:
    profile = profile_source(store, version.spec)
    missing_counts = {role.name: role.missing for role in profile.roles}
    roles = [role.model_copy(update={"missing": missing_counts.get(role.name, 0)}) for role in version.report.columns]
    edited = apply_edit(engine.tree_model, edit, profile.table, roles, version.report.search, version.report.pins)
    return edited, profile


def _iterate_edit_warnings(edited: RuleSet, edit: Edit, private_fields: Collection[str]) -> Iterator[str]:
    """Yield warnings about parts of an edit that may not do what its author expects."""
    if edit.thresholds:
        for rule in edited.rules:
            if rule.node in edited.tree_model.pins.retained_actions:
                yield f"Rule {rule.id} keeps the action {rule.action}, although its risk is now in another band."
    for field in edited.schema.fields:
        for category in map(format_value, field.named):
            warning = f'Training never saw "{category}" in {field.name}.'
            if field.name not in private_fields:
                warning += f" {format_suggestion(category, map(format_value, field.categories))}"
            yield warning
