"""Record an alert when something starts to drift, and once a day while the store is low on free space."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Any

from rulewood.core import FrozenModel, RulewoodError
from rulewood.evaluation import Signal
from rulewood_service.errors import ConflictError
from rulewood_service.store.checks import (
    add_live_drift_checks,
    find_due_drift_checks,
    load_drifted_subjects,
    record_drift_check,
)
from rulewood_service.store.database import Store
from rulewood_service.store.events import record_event
from rulewood_service.store.jobs import find_jobs
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.monitoring.aggregation import aggregate_log
from rulewood_service.workflows.monitoring.drift import Drift, check_drift, summarize_signals
from rulewood_service.workflows.monitoring.storage import describe_storage, record_storage_size
from rulewood_service.workflows.registry.annotations import get_settings
from rulewood_service.workflows.registry.jobs import request_retraining

# A version is checked after this many new decisions and actuals, so that the worker's cost follows the traffic.
_CHANGES_PER_CHECK = 50
_MAX_CHANGE_DELAY = timedelta(minutes=10)
_IDLE_CHECK_INTERVAL = timedelta(days=1)
# A subject alerts again only after it has not been drifting for this long.
_RECOVERY_PERIOD = timedelta(days=7)
_RETRAINING_RETRY_INTERVAL = timedelta(days=1)
# The prefix of a stored subject that was found after its version had been replaced, which starts no retraining.
_REPLACED_PREFIX = "replaced "
_ACTUALS_PREFIXES = ("precision ", "rate ")
_INCONCLUSIVE_SUBJECT = "inconclusive"

_logger = logging.getLogger("rulewood")


class _DriftAlertDetail(FrozenModel):
    version: int
    records: int
    signals: list[Signal]


def alert_on_drift(store: Store, model_cache: ModelCache) -> None:
    """Check each version that has new decisions or actuals, and queue retraining where the settings ask for that."""
    aggregate_log(store, model_cache, time_limit_seconds=0)
    now = datetime.now(UTC)
    with store.begin_transaction() as connection:
        add_live_drift_checks(connection)
        due_checks = find_due_drift_checks(
            connection, _CHANGES_PER_CHECK, now - _MAX_CHANGE_DELAY, now - _IDLE_CHECK_INTERVAL
        )
    for due_check in due_checks:
        try:
            _alert_on_version_drift(store, model_cache, due_check)
        except RulewoodError as error:  # The other models must still be checked.
            _logger.warning("Could not check %s for drift. %s", due_check.model, error)


def alert_on_low_storage(store: Store) -> None:
    """Record the store's current size, and an alert if it is low on free space."""
    record_storage_size(store)
    storage = describe_storage(store)
    if storage.warning:
        with store.begin_transaction() as connection:
            record_event(connection, "disk", _format_today(), None, storage.warning, storage)


def _alert_on_version_drift(store: Store, model_cache: ModelCache, due_check: Any) -> None:
    """Store the result of a check, and record one alert for all the subjects that have started to drift."""
    drift = check_drift(store, model_cache, due_check.model, due_check.version)
    is_live = drift.version == due_check.live_version
    # Actuals may arrive only after a version has been replaced, so their signals count for every version.
    signals = {
        f"{signal.kind} {signal.subject}": signal
        for signal in drift.signals
        if signal.drifting and (is_live or signal.period)
    }
    current_subjects = [*signals, _INCONCLUSIVE_SUBJECT] if drift.provisional_signals else list(signals)
    prefix = "" if is_live else _REPLACED_PREFIX
    now = datetime.now(UTC)
    with store.begin_transaction() as connection:
        recent_subjects = {
            version: _select_recent_subjects(subjects, now)
            for version, subjects in load_drifted_subjects(connection, drift.model).items()
        }
        # Only new actuals trigger a check of a replaced version, so a long gap is no evidence of recovery.
        known_subjects = recent_subjects[drift.version] if is_live else due_check.drifted_subjects or {}
        subjects = known_subjects | {prefix + subject: now.isoformat() for subject in current_subjects}
        if not record_drift_check(connection, due_check, drift.status, subjects):
            return
        other_subjects = [subjects for version, subjects in recent_subjects.items() if version != drift.version]
        new_subjects = _select_new_subjects(current_subjects, known_subjects, chain(*other_subjects), is_live)
        event_key = f"{drift.model} {drift.version} {now.isoformat()} {len(subjects)}"
        if new_signals := [signal for subject, signal in signals.items() if subject in new_subjects]:
            message = f"{drift.model} version {drift.version} has drifted. {summarize_signals(new_signals)}"
            record_event(connection, "drift", event_key, drift.model, message, _build_detail(drift, new_signals))
        elif _INCONCLUSIVE_SUBJECT in new_subjects:
            message = f"{drift.model} version {drift.version} is inconclusive. {drift.message}"
            detail = _build_detail(drift, drift.provisional_signals)
            record_event(connection, "inconclusive", event_key, drift.model, message, detail)

    if is_live and signals and get_settings(store, drift.model).retrain_on_drift:
        # If a subject was already drifting in an earlier version, then retraining has not fixed it and would loop.
        is_new_to_model = bool(set(signals).difference(*recent_subjects.values()))
        if is_new_to_model or _is_retry_due(store, drift.model, now):
            with suppress(ConflictError):
                request_retraining(store, drift.model, fresh=False, author="drift")


def _select_new_subjects(
    subjects: Iterable[str], own_subjects: Iterable[str], other_subjects: Iterable[str], is_live: bool
) -> set[str]:
    """Return the `subjects` that need an event, given the stored ones of their own version and of the others.

    Versions share rules, so worse actuals are reported once for the model and not once for each version.
    """
    own_names = {subject.removeprefix(_REPLACED_PREFIX) for subject in own_subjects}
    other_names = {subject.removeprefix(_REPLACED_PREFIX) for subject in other_subjects}
    reported_actuals = {name for name in other_names if name.startswith(_ACTUALS_PREFIXES)}
    if reported_actuals and not is_live:
        return set()
    return set(subjects) - own_names - reported_actuals - (other_names & {_INCONCLUSIVE_SUBJECT})


def _build_detail(drift: Drift, signals: list[Signal]) -> _DriftAlertDetail:
    return _DriftAlertDetail(version=drift.version, records=drift.records, signals=signals)


def _is_retry_due(store: Store, model_name: str, now: datetime) -> bool:
    """Return whether the latest job stored no version and is a day old. Drift often precedes the source's new rows."""
    with store.begin_transaction() as connection:
        latest_jobs = find_jobs(connection, 1, model=model_name)
    return any(
        job.result in ("unchanged", "failed") and now - job.made_at >= _RETRAINING_RETRY_INTERVAL for job in latest_jobs
    )


def _select_recent_subjects(subjects: dict[str, str], now: datetime) -> dict[str, str]:
    return {
        subject: timestamp
        for subject, timestamp in subjects.items()
        if now - datetime.fromisoformat(timestamp) < _RECOVERY_PERIOD
    }


def _format_today() -> str:
    return datetime.now(UTC).date().isoformat()
