"""Pages for retraining: starting and following jobs, and configuring the schedule and the promotion gate."""

from typing import Any

from fastapi import APIRouter, Response
from pydantic import ValidationError

from rulewood.core import RulewoodError, format_validation_error
from rulewood_service.api.middleware.access import CallerDep
from rulewood_service.store.settings import Settings
from rulewood_service.web.forms import FormDep, SettingsFormDep
from rulewood_service.web.rendering import ModelPage, ModelPageDep, build_redirect
from rulewood_service.workflows.registry import annotations, jobs

_MAX_LISTED_JOBS = 30
_MAX_JOB_ID_DIGITS = 18  # Any number of this length fits in a 64-bit integer column.
_SETTING_NAMES = (
    "schedule",
    "retrain_on_drift",
    "promotion",
    "tolerance",
    "max_changed",
    "max_recall_drop",
    "retention_days",
)

router = APIRouter()


@router.get("/models/{model}/retrain")
def show_retraining(page: ModelPageDep, jobs_only: bool = False, saved: bool = False) -> Response:
    """Render the jobs and the settings form, or with `jobs_only` the partial that the page polls."""
    template_name = "partials/jobs.html" if jobs_only else "retrain.html"
    return _render_retraining(page, template_name, saved=saved)


@router.post("/models/{model}/retrain")
def start_or_cancel_job(page: ModelPageDep, form: FormDep, caller: CallerDep) -> Response:
    """Cancel the job whose id is in the field `cancel`, or otherwise queue a retraining job."""
    if form.get("cancel", "").isdecimal():
        job_id = int(form["cancel"][:_MAX_JOB_ID_DIGITS])
        jobs.cancel_job(page.store, job_id, caller.name)
    else:
        jobs.request_retraining(page.store, page.model, "fresh" in form, caller.name)
    return build_redirect(page.build_url("retrain", version=None))


@router.post("/models/{model}/retrain/settings")
def save_retraining_settings(page: ModelPageDep, form: FormDep, settings_form: SettingsFormDep) -> Response:
    """Save the form. An empty input selects the setting's default. After an error, the form keeps its input."""
    inputs = {name: form.get(name, "") for name in settings_form.filter_editable(_SETTING_NAMES)}
    try:
        parsed_settings = Settings.model_validate({name: text.strip() for name, text in inputs.items() if text.strip()})
        settings_form.save_changes({name: getattr(parsed_settings, name) for name in inputs})
    except (ValidationError, RulewoodError) as error:
        message = format_validation_error(error) if isinstance(error, ValidationError) else str(error)
        form_values = dict(settings_form.original) | inputs
        return _render_retraining(page, "retrain.html", form_values=form_values, error=message)
    return build_redirect(page.build_url("retrain", saved=1))


def _render_retraining(
    page: ModelPage, template_name: str, saved: bool = False, form_values: dict[str, Any] | None = None, error: str = ""
) -> Response:
    """Render `template_name`. The form shows `form_values`, or by default the stored settings."""
    settings = annotations.get_settings(page.store, page.model)
    return page.render_template(
        template_name,
        422 if error else 200,
        jobs=jobs.list_jobs(page.store, page.model, _MAX_LISTED_JOBS),
        has_worker=jobs.has_worker(page.store),
        settings=settings,
        form=form_values or dict(settings),
        next_run=jobs.compute_next_run(settings.schedule) if settings.schedule else None,
        saved=saved,
        error=error,
    )
