"""The page for a model's field labels, immutable fields, private fields and approval requirement."""

from typing import Any

from fastapi import APIRouter, Response

from rulewood_service.web.forms import FormDep, SettingsFormDep
from rulewood_service.web.rendering import ModelPage, ModelPageDep, build_redirect
from rulewood_service.workflows.registry import annotations

router = APIRouter()


@router.get("/models/{model}/settings")
def show_settings(page: ModelPageDep, saved: bool = False) -> Response:
    """Render the form, with a confirmation if `saved` is set."""
    settings = annotations.get_settings(page.store, page.model)
    return page.render_template("settings.html", settings=settings, field_names=_list_field_names(page), saved=saved)


@router.post("/models/{model}/settings")
def save_settings(page: ModelPageDep, form: FormDep, settings_form: SettingsFormDep) -> Response:
    """Save the form. The inputs of a field are named by its index, such as `label0` and `fixed0`."""
    field_names = _list_field_names(page)
    submitted: dict[str, Any] = {
        "labels": {name: form.get(f"label{index}", "").strip() for index, name in enumerate(field_names)},
        "needs_approval": "needs_approval" in form,
    }
    for setting_name in ("fixed", "private"):
        checked_names = {name for index, name in enumerate(field_names) if f"{setting_name}{index}" in form}
        # Fields of other versions have no checkbox on this page, so they keep their state.
        unlisted_names = set(getattr(settings_form.original, setting_name)).difference(field_names)
        submitted[setting_name] = checked_names | unlisted_names
    settings_form.save_changes(submitted)
    return build_redirect(page.build_url("settings", saved=1))


def _list_field_names(page: ModelPage) -> list[str]:
    """Return the version's fields, key columns, target and other source columns, without duplicates."""
    spec = page.version_detail.spec
    column_names = [role.name for role in page.version_detail.report.columns]
    names = [*(spec.fields or ()), *spec.options.key, page.version_detail.target, *column_names]
    return list(dict.fromkeys(names))
