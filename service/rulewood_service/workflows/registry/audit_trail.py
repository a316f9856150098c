"""A model's audit trail: its promotions, its reviews and the changes to its settings."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from rulewood.core import FrozenModel
from rulewood_service.store.annotations import Remark, load_model_annotations
from rulewood_service.store.database import Store
from rulewood_service.store.history import Promotion, Review
from rulewood_service.store.settings import Settings, SettingsRevision, load_settings_history
from rulewood_service.store.versions.catalog import check_model_exists
from rulewood_service.workflows.registry.lineage import load_model_history


class SettingChange(FrozenModel):
    """The old and the new value of one setting."""

    name: str
    before: JsonValue
    after: JsonValue


type _AttributedChanges = tuple[datetime, str, list[SettingChange]]


class SettingsEvent(FrozenModel):
    """A change to a model's settings, or to the label of one of its rules."""

    model: str
    version: int
    """The version that was live at the time."""
    action: Literal["settings"] = "settings"
    made_at: datetime
    made_by: str
    reason: str
    """`changes` as text."""
    changes: list[SettingChange]


def list_events(store: Store, model_name: str) -> list[Promotion | Review | SettingsEvent]:
    """Return the model's promotions, rollbacks, reviews and settings changes, oldest first."""
    with store.begin_transaction() as connection:
        check_model_exists(connection, model_name)
        history = load_model_history(connection, model_name)
        revisions = load_settings_history(connection, model_name)
        annotations = load_model_annotations(connection, model_name)
    events: list[Promotion | Review | SettingsEvent] = [*history.promotions, *history.reviews]
    for made_at, made_by, changes in (*_iterate_settings_changes(revisions), *_iterate_label_changes(annotations)):
        # An imported label can be older than the model.
        if changes and made_at >= history.promotions[0].made_at:
            event = SettingsEvent(
                model=model_name,
                version=history.truncate_at(made_at).live_version,
                made_at=made_at,
                made_by=made_by,
                reason="; ".join(map(_format_setting_change, changes)),
                changes=changes,
            )
            events.append(event)
    return sorted(events, key=lambda event: event.made_at)


def _iterate_settings_changes(revisions: Sequence[SettingsRevision]) -> Iterator[_AttributedChanges]:
    previous_settings = Settings()
    for revision in revisions:
        yield revision.made_at, revision.made_by, _compare_settings(previous_settings, revision.settings)
        previous_settings = revision.settings


def _iterate_label_changes(annotations: Sequence[Remark]) -> Iterator[_AttributedChanges]:
    """Yield each change of a rule's label, but not its copies, which have the same time and author."""
    texts_by_name: dict[str, str | None] = {}
    seen_attributions = set()
    for label in (annotation for annotation in annotations if annotation.kind == "label"):
        name = f"label of rule {label.rule_id}" + (f" for {label.action}" if label.action else "")
        change = SettingChange(name=name, before=texts_by_name.get(name), after=label.text or None)
        texts_by_name[name] = label.text or None
        if change.before != change.after and (label.made_at, label.made_by) not in seen_attributions:
            yield label.made_at, label.made_by, [change]
        seen_attributions.add((label.made_at, label.made_by))


def _compare_settings(before: Settings, after: Settings) -> list[SettingChange]:
    old_values = before.model_dump(mode="json")
    return [
        SettingChange(name=name, before=old_values[name], after=value)
        for name, value in after.model_dump(mode="json").items()
        if value != old_values[name]
    ]


def _format_setting_change(change: SettingChange) -> str:
    before, after = (json.dumps(value, ensure_ascii=False) for value in (change.before, change.after))
    return f"{change.name} changed from {before} to {after}"
