"""Pages for trying a record and for inspecting a logged decision."""

from typing import Any

from fastapi import APIRouter, Request, Response

from rulewood.core import RecordError
from rulewood.inference import JsonObject
from rulewood_service.api.middleware.access import CallerDep
from rulewood_service.api.service import ServiceDep
from rulewood_service.errors import ForbiddenError
from rulewood_service.web.forms import FormDep
from rulewood_service.web.rendering import ModelPage, ModelPageDep
from rulewood_service.workflows.decisions import explanations
from rulewood_service.workflows.privacy import MASK
from rulewood_service.workflows.registry.annotations import get_settings
from rulewood_service.workflows.registry.tree_nodes import Node, build_node_path

router = APIRouter()


@router.get("/models/{model}/try")
def show_try_form(page: ModelPageDep) -> Response:
    """Render an empty form with one input per field."""
    return _render_try_page(page, {}, explanation=None, field_errors={})


@router.post("/models/{model}/try")
def try_record(page: ModelPageDep, form: FormDep) -> Response:
    """Explain the submitted record without logging it. An empty input is a missing value."""
    loaded_model = page.loaded_model
    fields = loaded_model.engine.schema.fields
    record = {field.name: form.get(f"field{index}") or None for index, field in enumerate(fields)}
    try:
        explanation, _ = explanations.explain_record(page.store, loaded_model, record)
    except RecordError as error:
        return _render_try_page(page, form, 422, explanation=None, field_errors=dict(error.faults))
    path = _build_decision_path(page, explanation)
    return _render_try_page(page, form, explanation=explanation, field_errors={}, path=path)


@router.get("/decisions/{decision_id}")
def show_decision(
    decision_id: str, request: Request, service: ServiceDep, caller: CallerDep, version: int | None = None
) -> Response:
    """Explain a logged decision on the version that made it, or replay its record on `version`."""
    logged_decision = explanations.get_logged_decision(service.store, service.model_cache, decision_id)
    if version is None:
        version = logged_decision["version"]
    page = ModelPage(logged_decision["model"], request, service, version)
    is_admin = caller.role == "admin"
    try:
        explanation = explanations.replay_decision(service.store, service.model_cache, decision_id, version, is_admin)
    except (RecordError, ForbiddenError) as error:
        return page.render_template(
            "decision.html", logged_decision=logged_decision, explanation=None, error=str(error)
        )
    path = _build_decision_path(page, explanation)
    return page.render_template("decision.html", logged_decision=logged_decision, explanation=explanation, path=path)


def _render_try_page(page: ModelPage, form: dict[str, str], status: int = 200, **context: Any) -> Response:
    schema = page.loaded_model.engine.schema
    private_fields = get_settings(page.store, page.model).private
    return page.render_template("try.html", status, schema=schema, private_fields=private_fields, form=form, **context)


def _build_decision_path(page: ModelPage, explanation: JsonObject) -> list[Node]:
    """Return the nodes from the root to the fired rule, with their children. Overrides and masked rules have none."""
    rule = explanation["rule"]
    if "override" in rule or rule["id"] == MASK:
        return []
    engine = page.loaded_model.engine
    leaf = next(node for node, rule_ref in engine.rule_refs.items() if rule_ref.id == rule["id"])
    return build_node_path(engine, leaf, depth=1)
