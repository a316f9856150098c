"""Pages for monitoring a model's traffic and for searching the decision log."""

from fastapi import APIRouter, Request, Response

from rulewood_service.api.service import ServiceDep
from rulewood_service.store.decisions.search import LogQuery
from rulewood_service.web.forms import get_search_filters
from rulewood_service.web.rendering import ModelPageDep, build_redirect, build_url, render_template
from rulewood_service.workflows.decisions.log import search_decisions
from rulewood_service.workflows.monitoring.drift import check_drift
from rulewood_service.workflows.monitoring.storage import describe_storage
from rulewood_service.workflows.monitoring.webhook import list_events

_DECISIONS_PER_PAGE = 100
_MAX_ALERTS = 10

router = APIRouter()


@router.get("/models/{model}/monitor")
def show_drift(page: ModelPageDep) -> Response:
    """Render a version's drift report and the model's latest drift alerts."""
    drift = check_drift(page.store, page.model_cache, page.model, page.version)
    alerts = list_events(page.store, _MAX_ALERTS, model=page.model, kind="drift")
    return page.render_template("monitor.html", drift=drift, alerts=alerts)


@router.get("/decisions")
def show_decision_log(request: Request, service: ServiceDep, id: str = "") -> Response:
    """Render one page of the logged decisions that match the query parameters, or redirect to the decision `id`."""
    decision_id = id.strip()
    if decision_id:
        return build_redirect(build_url("/decisions", decision_id))
    filters = get_search_filters(request, LogQuery)
    entries, next_cursor = search_decisions(
        service.store, service.model_cache, LogQuery.model_validate(filters), _DECISIONS_PER_PAGE
    )
    filters.pop("before", None)  # The page's links keep the filters, but not this page's cursor.
    storage = describe_storage(service.store)
    return render_template(
        request, "decisions.html", entries=entries, filters=filters, next_cursor=next_cursor, storage=storage
    )
