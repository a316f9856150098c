"""Read and change what belongs to a model and not to one version: its settings and its rule annotations."""

from datetime import UTC, datetime

from rulewood.core import FrozenModel, RulewoodError, format_suggestion
from rulewood_service.errors import ForbiddenError
from rulewood_service.store.annotations import AnnotationKind, Remark, insert_annotation, load_annotations
from rulewood_service.store.database import Store
from rulewood_service.store.history import lock_model
from rulewood_service.store.settings import ADMIN_ONLY_SETTINGS, BoundedText, Settings, load_settings, record_settings
from rulewood_service.store.versions.catalog import check_model_exists, list_field_names
from rulewood_service.store.versions.rule_search import REVIEW_STATUSES
from rulewood_service.workflows.registry.jobs import compute_next_run
from rulewood_service.workflows.registry.queries import find_rule


class NewRemark(FrozenModel, defer_build=False):
    """An annotation to add to a rule: a comment, a label or a review status (mark)."""

    kind: AnnotationKind = "comment"
    text: BoundedText
    """For a mark, "reviewed" or "questioned". An empty mark or label removes the current one."""


def get_settings(store: Store, model_name: str) -> Settings:
    """Return the model's current settings, or raise NotFoundError if the model does not exist."""
    with store.begin_transaction() as connection:
        check_model_exists(connection, model_name)
        return load_settings(connection, model_name)


def change_settings(store: Store, model_name: str, changes: Settings, author: str, is_admin: bool) -> Settings:
    """Apply the fields that are explicitly set in `changes`, and return the resulting settings."""
    changed_values = changes.model_dump(exclude_unset=True)
    with store.begin_transaction() as connection:
        field_names = list_field_names(connection, model_name)
        lock_model(connection, model_name)
        old_settings = load_settings(connection, model_name)
        new_settings = Settings.model_validate(old_settings.model_dump() | changed_values)
        if not is_admin:
            _check_admin_settings_unchanged(old_settings, new_settings)
        if new_settings.schedule is not None:
            compute_next_run(new_settings.schedule)  # This raises if the schedule is invalid.
        for name in (*new_settings.labels, *new_settings.fixed, *new_settings.private):
            if name not in field_names:
                suggestion = format_suggestion(name[:100], field_names)
                raise RulewoodError(f'The model has no field "{name[:100]}". {suggestion}')
        record_settings(connection, model_name, new_settings, author)
    return new_settings


def _check_admin_settings_unchanged(old_settings: Settings, new_settings: Settings) -> None:
    for name in sorted(ADMIN_ONLY_SETTINGS):
        if getattr(new_settings, name) != getattr(old_settings, name):
            raise ForbiddenError(f"Only an admin can change the setting {name}.")


def list_annotations(store: Store, model_name: str, rule_id: str) -> list[Remark]:
    """Return the annotations of a rule, which may be in any of the model's versions."""
    _, rule, _ = find_rule(store, model_name, None, rule_id)
    with store.begin_transaction() as connection:
        return load_annotations(connection, model_name, rule.id)


def add_annotation(
    store: Store, model_name: str, rule_id: str, request: NewRemark, author: str, version_number: int | None = None
) -> Remark:
    """Validate, store and return an annotation. A label is for the rule's action in version `version_number`."""
    _, rule, _ = find_rule(store, model_name, version_number, rule_id)
    text = request.text.strip()
    if request.kind == "mark" and text not in ("", *REVIEW_STATUSES):
        raise RulewoodError(
            f'A mark must be {" or ".join(REVIEW_STATUSES)}, or empty to remove it, got "{text[:100]}".'
        )
    if request.kind == "comment" and not text:
        raise RulewoodError("The comment is empty.")
    action = rule.action if request.kind == "label" else None
    now = datetime.now(UTC)
    annotation = Remark(rule_id=rule.id, kind=request.kind, text=text, made_at=now, made_by=author, action=action)
    with store.begin_transaction() as connection:
        insert_annotation(connection, model_name, annotation)
    return annotation
