"""Routes that annotate rules, change settings, and edit, review and promote versions."""

from typing import Annotated

from fastapi import APIRouter, Body, Depends
from pydantic import BaseModel

from rulewood_service.api.middleware.access import CallerDep
from rulewood_service.api.parameters import VersionParam
from rulewood_service.api.problems import describe_error_responses
from rulewood_service.api.service import ServiceDep
from rulewood_service.store.annotations import Remark
from rulewood_service.store.history import Promotion, Review
from rulewood_service.store.settings import BoundedText, Settings
from rulewood_service.workflows.editing.schemas import EditRequest, Preview
from rulewood_service.workflows.registry import annotations, audit_trail, promotion
from rulewood_service.workflows.registry.approval import PromotionPlan
from rulewood_service.workflows.registry.promotion import PromotionResult
from rulewood_service.workflows.registry.queries import VersionDetail
lazy from rulewood_service.workflows.editing import editor  # This imports numba, which serving must not load.

router = APIRouter(
    prefix="/v1/models/{model}", tags=["Change"], responses=describe_error_responses(401, 403, 404, 409, 422, 503)
)


class Why(BaseModel):
    """The reason for an action, which is recorded in the history, and its confirmation."""

    reason: BoundedText = ""
    confirm: BoundedText | None = None
    """The `token` of the promotion plan that was shown. The status is 409 if it has expired."""


async def _get_body(body: Annotated[Why | None, Body(title="Why")] = None) -> Why:
    return body or Why()


_BodyDep = Annotated[Why, Depends(_get_body)]


@router.get("/rules/{rule_id}/remarks", name="list_remarks")
def list_annotations(model: str, rule_id: str, service: ServiceDep) -> list[Remark]:
    """List a rule's comments, review statuses and labels, oldest first. They follow its id across versions."""
    return annotations.list_annotations(service.store, model, rule_id)


@router.post("/rules/{rule_id}/remarks", name="add_remark", status_code=201)
def add_annotation(
    model: str,
    rule_id: str,
    annotation: annotations.NewRemark,
    service: ServiceDep,
    caller: CallerDep,
    version: VersionParam = None,
) -> Remark:
    """Add a comment, review status or label to a rule. A label is for the rule's action in `version`."""
    return annotations.add_annotation(service.store, model, rule_id, annotation, caller.name, version)


@router.get("/settings")
def get_settings(model: str, service: ServiceDep) -> Settings:
    """Return the settings, which apply to every version of the model."""
    return annotations.get_settings(service.store, model)


@router.patch("/settings")
def change_settings(model: str, settings: Settings, service: ServiceDep, caller: CallerDep) -> Settings:
    """Change the settings that the body contains, and keep the others."""
    return annotations.change_settings(service.store, model, settings, caller.name, caller.role == "admin")


@router.get("/events")
def list_events(model: str, service: ServiceDep) -> list[Promotion | Review | audit_trail.SettingsEvent]:
    """List promotions, rollbacks, reviews and settings changes, oldest first."""
    return audit_trail.list_events(service.store, model)


@router.post("/edits/preview", responses=describe_error_responses(424))
def preview_edit(model: str, body: EditRequest, service: ServiceDep, caller: CallerDep) -> Preview:
    """Return the effect of an edit on the rules, metrics and decisions, without saving it."""
    return editor.preview_edit(service.store, service.model_cache, model, body, caller.role == "admin")


@router.post("/edits", status_code=201, responses=describe_error_responses(424))
def save_edit(model: str, body: EditRequest, service: ServiceDep, caller: CallerDep) -> VersionDetail:
    """Save an edit as a new version, which is not live. The status is 409 if a newer version has been saved."""
    return editor.save_edit(service.store, service.model_cache, model, body, caller.name, caller.role == "admin")


@router.get("/versions/{version}/plan")
def plan_promotion(model: str, version: int, service: ServiceDep) -> PromotionPlan:
    """Return what making a version live would undo, and the token that confirms it."""
    return promotion.plan_promotion(service.store, model, version)


@router.post("/versions/{version}/approve", name="approve")
def approve_version(model: str, version: int, service: ServiceDep, caller: CallerDep, body: _BodyDep) -> Review:
    """Record an approval of a version. This does not make it live."""
    return promotion.review_version(service.store, model, version, "approved", caller.name, body.reason, body.confirm)


@router.post("/versions/{version}/reject", name="reject")
def reject_version(model: str, version: int, service: ServiceDep, caller: CallerDep, body: _BodyDep) -> Review:
    """Record a rejection of a version."""
    return promotion.review_version(service.store, model, version, "rejected", caller.name, body.reason, body.confirm)


@router.post("/versions/{version}/promote", name="put_live")
def promote_version(
    model: str, version: int, service: ServiceDep, caller: CallerDep, body: _BodyDep
) -> PromotionResult:
    """Make a version live. The status is 409 if that undoes a manual decision and `confirm` is not set."""
    result = promotion.promote_version(service.store, model, version, caller.name, body.reason, body.confirm)
    service.apply_promotion(result)
    return result


@router.post("/rollback", name="roll_back")
def roll_back_promotion(
    model: str, service: ServiceDep, caller: CallerDep, body: _BodyDep, live: int | None = None
) -> PromotionResult:
    """Undo the latest promotion that is still in effect. With `live`, do so only if that version is still live."""
    result = promotion.roll_back_promotion(service.store, model, caller.name, body.reason, live, body.confirm)
    service.apply_promotion(result)
    return result
