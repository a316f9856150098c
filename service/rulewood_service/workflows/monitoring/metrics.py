"""Operational metrics. They are read from the store, so every process and replica reports the same values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rulewood_service.store.checks import load_drift_statuses, load_source_checks
from rulewood_service.store.database import Store
from rulewood_service.store.decisions.statistics import (
    MIN_PRIVATE_ACTUALS,
    count_unaggregated_decisions,
    load_version_totals,
)
from rulewood_service.store.history import get_live_versions
from rulewood_service.store.jobs import count_jobs
from rulewood_service.store.settings import load_all_settings
from rulewood_service.store.versions.catalog import list_key_and_target_names
from rulewood_service.workflows.monitoring.storage import describe_storage
from rulewood_service.workflows.registry.jobs import has_worker


class OperationalMetric(NamedTuple):
    """A Prometheus metric family. Each sample lists the values of the `labels`, followed by the metric's value."""

    name: str
    description: str
    labels: Sequence[str]
    samples: Sequence[Sequence[Any]]


def collect_operational_metrics(store: Store) -> list[OperationalMetric]:
    """Return the current metrics of decisions, actuals, drift, jobs and storage."""
    with store.begin_transaction() as connection:
        version_totals = load_version_totals(connection)
        live_versions = get_live_versions(connection)
        job_counts = count_jobs(connection)
        unaggregated_count = count_unaggregated_decisions(connection)
        drift_statuses = load_drift_statuses(connection)
        source_checks = load_source_checks(connection)
        models_with_private_target = {
            model_name
            for model_name, settings in load_all_settings(connection).items()
            if settings.private and list_key_and_target_names(connection, model_name)[1].intersection(settings.private)
        }
    storage = describe_storage(store)

    version_labels = ("model", "version")
    decision_samples = []
    actual_samples = []
    loss_samples = []
    for model_name, version_number, decision_count, actual_count, loss in version_totals:
        decision_samples.append((model_name, version_number, decision_count))
        actual_samples.append((model_name, version_number, actual_count))
        if actual_count >= MIN_PRIVATE_ACTUALS or model_name not in models_with_private_target:
            loss_samples.append((model_name, version_number, loss))
    live_statuses = {
        model_name: drift_statuses.get((model_name, number)) for model_name, number in live_versions.items()
    }
    drift_samples = [(model_name, status == "drifting") for model_name, status in live_statuses.items()]
    checked_samples = [(model_name, status in ("drifting", "steady")) for model_name, status in live_statuses.items()]
    source_samples = [(model_name, check.error is None) for model_name, check in source_checks.items()]
    return [
        OperationalMetric("decisions_total", "Logged decisions, trimmed or not.", version_labels, decision_samples),
        OperationalMetric("actuals_total", "Decisions with an actual.", version_labels, actual_samples),
        OperationalMetric(
            "loss", "Wrong decisions among those, or their squared errors.", version_labels, loss_samples
        ),
        OperationalMetric("live_version", "The version that is live.", ["model"], list(live_versions.items())),
        OperationalMetric("drifted", "Whether the live version is drifting.", ["model"], drift_samples),
        OperationalMetric("drift_checked", "Whether it has enough evidence for a result.", ["model"], checked_samples),
        OperationalMetric("source_up", "Whether its training source could be opened.", ["model"], source_samples),
        OperationalMetric("jobs", "Retraining jobs.", ["model", "status"], job_counts),
        OperationalMetric("worker_up", "Whether a worker is running.", [], [[has_worker(store)]]),
        OperationalMetric(
            "uncounted_decisions", "Logged decisions that a worker has still to count.", [], [[unaggregated_count]]
        ),
        OperationalMetric("store_bytes", "The store's size.", [], [[storage.bytes]]),
        OperationalMetric("store_room_bytes", "The store's free space.", [], [[storage.room]]),
        OperationalMetric("store_growth_bytes_per_day", "How fast it grows.", [], [[storage.bytes_per_day]]),
    ]
