"""The Jinja environment, URL building and the context that the pages of a model share."""

from datetime import UTC, date, datetime
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from rulewood.core import format_value
from rulewood.evaluation import describe_tuning, find_positive_class, formatting
from rulewood.export import DIALECT_TITLES, EXPORT_FORMATS, get_unsupported_reason
from rulewood.model import MANUAL_EDIT_HEADINGS, MANUAL_LABEL, format_rule_statement, list_actions
from rulewood_service.api.service import ServiceDep
from rulewood_service.workflows.decisions.model_cache import LoadedModel
from rulewood_service.workflows.monitoring.drift import format_signal
from rulewood_service.workflows.registry import queries
from rulewood_service.workflows.retraining.promotion_gate import format_kept_rules

_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def build_url(base_path: str, /, *segments: object, **query: object) -> str:
    """Return `base_path`, which is not escaped, followed by the escaped `segments` and the query string.

    Query parameters that are None or empty are omitted.
    """
    escaped_segments = [quote(str(segment), safe="") for segment in segments]
    path = "/".join([base_path, *escaped_segments])
    query_string = urlencode({name: value for name, value in query.items() if value is not None and value != ""})
    return f"{path}?{query_string}" if query_string else path


def build_redirect(url: str) -> Response:
    """Return a redirect that the browser follows with GET, even after a form submission."""
    return RedirectResponse(url, 303)


def _get_utc_date() -> date:
    return datetime.now(UTC).date()


def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("rulewood_service.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    formatters: dict[str, Any] = {
        "format_bytes": formatting.format_bytes,
        "format_count": formatting.format_count,
        "format_gains": formatting.format_gains,
        "format_interval": formatting.format_interval,
        "format_method": formatting.format_method,
        "format_metric_comparison": formatting.format_metric_comparison,
        "format_integer": "{:,}".format,
        "format_kept_rules": format_kept_rules,
        "format_number": formatting.format_number,
        "format_percent": formatting.format_percent,
        "format_percent_range": formatting.format_percent_range,
        "format_risk_bin": formatting.format_risk_bin,
        "format_row_weight": formatting.format_row_weight,
        "format_rule_count": formatting.format_rule_count,
        "format_rule_statement": format_rule_statement,
        "format_score": formatting.format_score,
        "format_signal": format_signal,
        "format_timestamp": formatting.format_timestamp,
        "format_value": format_value,
    }
    environment.filters |= formatters
    # A filter is not a value in Jinja, so the formatters are also globals that a template can pass to a macro.
    environment.globals |= formatters
    environment.globals |= {
        "DIALECT_TITLES": DIALECT_TITLES,
        "EXPORT_FORMATS": EXPORT_FORMATS,
        "MANUAL_EDIT_HEADINGS": MANUAL_EDIT_HEADINGS,
        "MANUAL_LABEL": MANUAL_LABEL,
        "MIXED_METHODS_NOTE": formatting.MIXED_METHODS_NOTE,
        "RISK_BIN_HEADINGS": formatting.RISK_BIN_HEADINGS,
        "build_url": build_url,
        "describe_tuning": describe_tuning,
        "get_unsupported_reason": get_unsupported_reason,
        "get_utc_date": _get_utc_date,
    }
    return environment


_environment = _create_environment()


def render_template(request: Request, template_name: str, status: int = 200, **context: Any) -> Response:
    """Return an HTML response. Besides `context`, the template gets `user`, which is None for an anonymous caller."""
    template = _environment.get_template(template_name)
    html = template.render(user=request.scope.get("caller"), **context)
    return HTMLResponse(html, status, _PAGE_HEADERS)


class ModelPage:
    """A page about one version of a model, by default the live version."""

    def __init__(self, model: str, request: Request, service: ServiceDep, version: int | None = None) -> None:
        self.model = model
        self.store = service.store
        self.model_cache = service.model_cache
        self.version_detail = queries.describe_version(service.store, model, version)
        self.version = self.version_detail.version
        self._request = request

    @property
    def loaded_model(self) -> LoadedModel:
        """The page's version, which is loaded from the store unless it is cached."""
        return self.model_cache.load(self.model, self.version)

    def build_url(self, *segments: object, **query: object) -> str:
        """Return a URL below the model's path. It selects the page's version, unless `query` sets `version`."""
        query = {"version": self.version} | query
        return build_url("/models", self.model, *segments, **query)

    def render_template(self, template_name: str, status: int = 200, **context: Any) -> Response:
        """Return an HTML response whose template also gets the version, values derived from it and a URL builder."""
        return render_template(
            self._request,
            template_name,
            status,
            version=self.version_detail,
            versions=queries.list_versions(self.store, self.model).items,
            positive_class=find_positive_class(self.version_detail.target, self.version_detail.report.evaluation),
            band_actions=list_actions(self.version_detail.spec.options),
            manual_edits=queries.convert_manual_changes(self.version_detail.manual_changes),
            build_model_url=self.build_url,
            **context,
        )


ModelPageDep = Annotated[ModelPage, Depends()]
