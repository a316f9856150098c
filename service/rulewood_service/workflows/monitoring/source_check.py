"""Check that the training source of each live version can be opened. Requests only read the stored result."""

from datetime import UTC, datetime, timedelta

from rulewood.core import FrozenModel, RulewoodError
from rulewood_service.store.checks import SourceCheck, load_source_checks, record_source_check
from rulewood_service.store.database import Store
from rulewood_service.store.events import record_event
from rulewood_service.store.history import get_live_versions
from rulewood_service.store.versions.catalog import StoredVersion, find_version
from rulewood_service.workflows.datasets.loader import resolve_source
from rulewood_service.workflows.datasets.version_source import open_training_source

_CHECK_INTERVAL = timedelta(hours=1)


class _SourceAlertDetail(FrozenModel):
    version: int
    error: str


def check_due_sources(store: Store) -> None:
    """Check the source of each model that has not been checked within `_CHECK_INTERVAL`."""
    with store.begin_transaction() as connection:
        model_names = get_live_versions(connection)
        checks = load_source_checks(connection)
    due_before = datetime.now(UTC) - _CHECK_INTERVAL
    for model_name in model_names:
        if model_name not in checks or checks[model_name].checked_at < due_before:
            _record_source_result(store, model_name)


def check_source(store: Store, model_name: str) -> SourceCheck | None:
    """Return whether this process can open the live version's source, or None without one. Nothing is stored."""
    with store.begin_transaction() as connection:
        version = find_version(connection, model_name)
    if not version.spec.source:
        return None
    return SourceCheck(checked_at=datetime.now(UTC), error=_find_source_error(store, version))


def _record_source_result(store: Store, model_name: str) -> None:
    """Store whether the live version's source can be opened, and record an alert when it first cannot."""
    with store.begin_transaction() as connection:
        version = find_version(connection, model_name)
    if not version.spec.source:
        return
    version_number = version.summary.version
    error = _find_source_error(store, version)
    with store.begin_transaction() as connection:
        previous_check = load_source_checks(connection).get(model_name)
        record_source_check(connection, model_name, version_number, error)
        if error and not (previous_check and previous_check.error):
            event_key = f"{model_name} {version_number} {previous_check and previous_check.checked_at}"
            message = f"The source of {model_name} cannot be opened, so it cannot be retrained. {error}"
            detail = _SourceAlertDetail(version=version_number, error=error)
            record_event(connection, "source", event_key, model_name, message, detail)


def _find_source_error(store: Store, version: StoredVersion) -> str | None:
    spec = version.spec
    try:
        # Resolving a file shows that it exists, and opening it would parse it.
        if resolve_source(store, spec.source, spec.password_env).url is not None:
            with open_training_source(store, spec, [version.schema]):
                pass
    except RulewoodError as error:
        return str(error)
    return None
