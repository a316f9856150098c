"""Pages for editing a version's rules and overrides."""

from typing import Any

from fastapi import APIRouter, Response

from rulewood.core import RulewoodError
from rulewood.inference import find_overlaps
from rulewood_service.api.middleware.access import CallerDep
from rulewood_service.errors import StaleVersionError
from rulewood_service.store.versions.rule_search import RuleQuery
from rulewood_service.web.forms import FormDep
from rulewood_service.web.rendering import ModelPageDep, build_redirect
from rulewood_service.workflows.editing.schemas import EditRequest, parse_override_lines
from rulewood_service.workflows.privacy import mask_overlaps
from rulewood_service.workflows.registry import annotations, queries
lazy from rulewood_service.workflows.editing import editor  # This imports numba, which serving must not load.

router = APIRouter()


@router.get("/models/{model}/overrides")
def show_overrides(page: ModelPageDep) -> Response:
    """Render the override editor, with the statistics and overlaps of the current overrides."""
    rules = queries.list_rules(page.store, page.model, page.version, query=RuleQuery(only="overrides")).items
    private_fields = annotations.get_settings(page.store, page.model).private
    overlaps = mask_overlaps(find_overlaps(page.loaded_model.engine), private_fields)
    return page.render_template("overrides.html", rules=rules, overlaps=overlaps)


@router.post("/models/{model}/edit")
def submit_edit(page: ModelPageDep, form: FormDep, caller: CallerDep) -> Response:
    """Preview an edit, or save it if the form has the field `save`. After an error, the form keeps its input."""
    edit_request = _build_edit_request(page.version, form)
    is_admin = caller.role == "admin"
    try:
        if "save" not in form:
            preview = editor.preview_edit(page.store, page.model_cache, page.model, edit_request, is_admin)
            return page.render_template("edit.html", form=form, preview=preview)
        saved_version = editor.save_edit(page.store, page.model_cache, page.model, edit_request, caller.name, is_admin)
    except RulewoodError as error:
        latest_version = error.latest_version if isinstance(error, StaleVersionError) else None
        return page.render_template(
            "edit.html",
            409 if latest_version else 422,
            form=form,
            preview=None,
            error=str(error),
            latest_version=latest_version,
        )
    return build_redirect(page.build_url("compare", version=saved_version.version))


def _build_edit_request(version: int, form: dict[str, str]) -> EditRequest:
    edit: dict[str, Any] = {}
    if "collapse" in form:
        edit["collapse"] = [form["collapse"]]
    if "outcome" in form:
        edit["outcomes"] = {form.get("rule", ""): form["outcome"]}
    if "threshold" in form:
        edit["thresholds"] = {form.get("node", ""): form["threshold"]}
    if "overrides" in form:
        edit["overrides"] = parse_override_lines(form["overrides"])
    # After a conflict, the value of the save button is the latest version, which the author thereby acknowledges.
    acknowledged_version = form.get("save") or 0
    return EditRequest.model_validate(
        {"version": version, "edit": edit, "reason": form.get("reason", ""), "despite": acknowledged_version}
    )
