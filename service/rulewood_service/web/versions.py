"""Pages for comparing, reviewing, promoting and rolling back versions."""

from datetime import datetime
from typing import Literal

from fastapi import APIRouter, Response

from rulewood.core import FrozenModel
from rulewood_service.api.middleware.access import CallerDep
from rulewood_service.api.service import ServiceDep
from rulewood_service.errors import ConflictError
from rulewood_service.store.settings import BoundedText
from rulewood_service.web.forms import FormDep
from rulewood_service.web.rendering import ModelPage, ModelPageDep, build_redirect
from rulewood_service.workflows.editing import diff
from rulewood_service.workflows.registry import annotations, queries
from rulewood_service.workflows.registry.audit_trail import list_events
from rulewood_service.workflows.registry.jobs import list_jobs
from rulewood_service.workflows.registry.promotion import (
    list_authors,
    plan_promotion,
    plan_rollback,
    promote_version,
    review_version,
    roll_back_promotion,
)
from rulewood_service.workflows.retraining.replay import DEFAULT_REPLAY_LIMIT, replay_traffic

router = APIRouter()


class _VersionActionForm(FrozenModel):
    action: Literal["approved", "rejected", "promote", "rollback"]
    reason: BoundedText = ""
    live: int | None = None
    """For a rollback: the version that was live when the form was rendered."""
    token: str | None = None
    """The token of the promotion plan that the form showed."""
    confirmed: bool = False
    """Whether the plan had no conflicts to confirm, or the user has confirmed them."""

    def get_confirmed_token(self) -> str | None:
        """Return `token`, or raise ConflictError if the user has not confirmed the conflicts of its plan."""
        if self.token and not self.confirmed:
            raise ConflictError('This needs confirmation. Read what it would undo, and select "I confirm this".')
        return self.token


class _HistoryQuery(FrozenModel):
    at: datetime | None


@router.get("/models/{model}/compare")
def show_comparison(page: ModelPageDep, against: int | None = None) -> Response:
    """Compare the page's version with the version `against`, and render the review form."""
    return _render_comparison(page, against)


@router.get("/models/{model}/compare/effect")
def show_decision_changes(page: ModelPageDep, against: int) -> Response:
    """Render a partial with the source rows and logged records that the two versions decide differently."""
    effect = diff.compute_version_effect(page.store, page.model_cache, page.model, against, page.version)
    return page.render_template("partials/decision_changes.html", effect=effect)


@router.get("/models/{model}/compare/replay")
def show_replay(page: ModelPageDep, against: int) -> Response:
    """Render a partial that scores both versions on the logged traffic."""
    replay = replay_traffic(page.store, page.model_cache, page.model, page.version, against, DEFAULT_REPLAY_LIMIT)
    return page.render_template("partials/replay.html", replay=replay)


@router.post("/models/{model}/ruling")
def apply_version_action(page: ModelPageDep, form: FormDep, service: ServiceDep, caller: CallerDep) -> Response:
    """Approve, reject or promote the page's version, or roll back the latest promotion."""
    submitted = _VersionActionForm.model_validate(form)
    action, reason = submitted.action, submitted.reason
    if action == "rollback":
        token = submitted.get_confirmed_token()
        promotion = roll_back_promotion(page.store, page.model, caller.name, reason, submitted.live, token)
    else:
        try:
            if action != "promote":
                review_version(page.store, page.model, page.version, action, caller.name, reason, submitted.token)
                return build_redirect(page.build_url("compare"))
            token = submitted.get_confirmed_token()
            promotion = promote_version(page.store, page.model, page.version, caller.name, reason, token)
        except ConflictError as error:
            return _render_comparison(page, error=str(error), reason=reason)
    service.apply_promotion(promotion)
    return build_redirect(page.build_url("history", version=promotion.version))


@router.get("/models/{model}/history")
def show_history(page: ModelPageDep, at: str = "") -> Response:
    """Render the audit trail, newest first, and the promotion that was in effect at the time `at`."""
    timestamp = _HistoryQuery.model_validate({"at": at or None}).at
    return page.render_template(
        "history.html",
        events=list_events(page.store, page.model),
        plan=plan_rollback(page.store, page.model),
        requested_time=at,
        active_promotions=queries.list_promotions(page.store, page.model, at=timestamp).items if timestamp else [],
    )


def _render_comparison(page: ModelPage, against: int | None = None, error: str = "", reason: str = "") -> Response:
    """Render the comparison. After a conflict, `error` is its message and `reason` is the text that was submitted."""
    baseline_version = against or _select_baseline_version(page)
    comparison = diff.compare_versions(page.store, page.model_cache, page.model, baseline_version, page.version)
    reviews = queries.list_reviews(page.store, page.model)
    jobs = list_jobs(page.store, page.model, None, version=page.version)
    return page.render_template(
        "compare.html",
        409 if error else 200,
        error=error,
        reason=reason,
        baseline_version=baseline_version,
        comparison=comparison,
        reviews=[review for review in reviews if review.version == page.version],
        jobs=[job for job in jobs if job.findings],
        plan=plan_promotion(page.store, page.model, page.version),
        authors=list_authors(page.store, page.model, page.version),
        needs_approval=annotations.get_settings(page.store, page.model).needs_approval,
    )


def _select_baseline_version(page: ModelPage) -> int:
    """Return the live version or, if the page shows the live version, its predecessor."""
    live_version = queries.describe_version(page.store, page.model, None).version
    if live_version != page.version:
        return live_version
    return page.version_detail.based_on or max(live_version - 1, 1)
