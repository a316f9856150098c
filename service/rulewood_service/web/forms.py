"""Form input: submitted fields, search filters and the merging of settings."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from pydantic import BaseModel

from rulewood.core import RulewoodError
from rulewood_service.api.middleware.access import CallerDep
from rulewood_service.store.settings import ADMIN_ONLY_SETTINGS, Settings
from rulewood_service.web.rendering import ModelPageDep
from rulewood_service.workflows.registry import annotations

# The Try and Settings forms have inputs for every field of a model.
MAX_FORM_FIELDS = 10_000


async def _parse_form(request: Request) -> dict[str, str]:
    """Return the submitted fields. If a name is repeated, its last value is used.

    FastAPI's `Form()` parameters do not suit these forms. They treat an empty value as absent, whereas here it has a
    meaning, such as clearing a label. Starlette's parser also reads text that is not percent-encoded as Latin-1.
    """
    body = await request.body()
    try:
        return dict(parse_qsl(body.decode(), keep_blank_values=True, max_num_fields=MAX_FORM_FIELDS))
    except ValueError:
        raise RulewoodError(f"The form must be in UTF-8, and have at most {MAX_FORM_FIELDS:,} fields.") from None


FormDep = Annotated[dict[str, str], Depends(_parse_form)]


def get_search_filters(request: Request, query_type: type[BaseModel]) -> dict[str, str]:
    """Return the query parameters that are fields of `query_type`, except those of inputs that were left empty."""
    return {name: value for name, value in request.query_params.items() if value and name in query_type.model_fields}


class SettingsForm:
    """A submitted form that changes some of a model's settings.

    The hidden input `was` holds the settings at the time when the form was rendered. Only the differences from those
    are saved, so that a stale browser tab does not revert changes that others have made since.
    """

    def __init__(self, page: ModelPageDep, form: FormDep, caller: CallerDep) -> None:
        self.original = Settings.model_validate_json(form.get("was", "{}"))
        self._page = page
        self._author = caller.name
        self._is_admin = caller.role == "admin"

    def filter_editable(self, setting_names: Iterable[str]) -> list[str]:
        """Return the settings that the caller may change. The others have disabled inputs, which are not submitted."""
        return [name for name in setting_names if self._is_admin or name not in ADMIN_ONLY_SETTINGS]

    def save_changes(self, submitted: Mapping[str, Any]) -> None:
        """Merge `submitted`, which maps setting names to parsed values, into the stored settings.

        Labels and lists of fields are merged field by field. An empty label removes the stored label.
        """
        current = annotations.get_settings(self._page.store, self._page.model)
        changes: dict[str, Any] = {}
        for name in self.filter_editable(submitted):
            submitted_value = submitted[name]
            original_value = getattr(self.original, name)
            if isinstance(original_value, dict):
                changes[name] = _merge_labels(getattr(current, name), original_value, submitted_value)
            elif isinstance(original_value, tuple):
                changes[name] = _merge_field_names(getattr(current, name), original_value, submitted_value)
            elif submitted_value != original_value:
                changes[name] = submitted_value
        settings = Settings.model_validate(changes)
        annotations.change_settings(self._page.store, self._page.model, settings, self._author, self._is_admin)


SettingsFormDep = Annotated[SettingsForm, Depends()]


def _merge_labels(current: dict[str, str], original: dict[str, str], submitted: dict[str, str]) -> dict[str, str]:
    changed_labels = {name: label for name, label in submitted.items() if label != original.get(name, "")}
    merged_labels = current | changed_labels
    return {name: label for name, label in merged_labels.items() if label}


def _merge_field_names(current: Iterable[str], original: Iterable[str], submitted: Iterable[str]) -> list[str]:
    added_names = set(submitted) - set(original)
    removed_names = set(original) - set(submitted)
    return sorted((set(current) - removed_names) | added_names)
