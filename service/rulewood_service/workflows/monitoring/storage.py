"""Measure the store's size, forecast when it will be full, and delete decisions past their retention period."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta

from rulewood.core import FrozenModel
from rulewood.evaluation import format_bytes
from rulewood_service.store.database import Store
from rulewood_service.store.decisions import retention
from rulewood_service.store.settings import load_all_settings
from rulewood_service.store.state import get_state, set_state
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.monitoring.aggregation import aggregate_log

_HISTORY_DURATION = timedelta(days=30)
_SAMPLE_INTERVAL_MINUTES = 10
_GROWTH_WINDOWS = (timedelta(days=7), timedelta(days=1))
# There is a warning if the free space will last fewer days than this, or is less than this fraction of the total.
_MIN_DAYS_LEFT = 14
_MIN_FREE_FRACTION = 0.1


class Storage(FrozenModel):
    """The store's size, free space and growth rate. All sizes are in bytes."""

    bytes: int
    """The space in use. On PostgreSQL, this is the size of the whole database."""
    room: int | None
    """The free space on the disk, or below the capacity if that is less. Null on PostgreSQL without a capacity."""
    capacity: int | None
    bytes_per_day: float | None
    """The growth rate over the last week or the last day, whichever is higher. Null until a worker has measured it."""
    days_left: float | None
    warning: str | None
    history: dict[date, int]
    """The size at the end of each day."""


def describe_storage(store: Store) -> Storage:
    """Return the store's size and forecast, with a warning if it is low on free space."""
    now = datetime.now(UTC)
    with store.begin_transaction() as connection:
        used_bytes = retention.measure_used_bytes(connection)
        capacity = get_state(connection, "capacity").number
        size_samples = retention.list_storage_sizes(connection, now - _HISTORY_DURATION)

    free_bytes = retention.measure_free_bytes(store, used_bytes)
    if capacity is not None:
        remaining_capacity = max(capacity - used_bytes, 0)
        free_bytes = remaining_capacity if free_bytes is None else min(free_bytes, remaining_capacity)
    bytes_per_day = _estimate_growth_rate(size_samples, now, used_bytes)
    days_left = free_bytes / bytes_per_day if free_bytes is not None and bytes_per_day else None

    warning = None
    if free_bytes is not None and _is_low_on_space(used_bytes, free_bytes, days_left):
        warning = f"The store takes {format_bytes(used_bytes)} and has {format_bytes(free_bytes)} left"
        if days_left is not None:
            warning += f", which will last about {days_left:.0f} days at {format_bytes(bytes_per_day)} a day"
        warning += ". Free some space, or set a retention period."
    return Storage(
        bytes=used_bytes,
        room=free_bytes,
        capacity=capacity,
        bytes_per_day=bytes_per_day,
        days_left=days_left,
        warning=warning,
        history={measured_at.date(): size for measured_at, size in [*size_samples, (now, used_bytes)]},
    )


def _estimate_growth_rate(size_samples: Sequence[tuple[datetime, int]], now: datetime, used_bytes: int) -> float | None:
    """Return the highest growth rate of any window in bytes per day, or None if no sample is recent enough.

    `size_samples` are (time, bytes) pairs, oldest first.
    """
    rates = []
    for window in _GROWTH_WINDOWS:
        for measured_at, size in size_samples:
            if now - measured_at <= window:
                elapsed_days = (now - measured_at) / timedelta(days=1)
                # Growth over less than a day is not extrapolated, because it may be a single bulk load.
                rates.append((used_bytes - size) / max(elapsed_days, 1))
                break
    return max(0, *rates) if rates else None


def _is_low_on_space(used_bytes: int, free_bytes: int, days_left: float | None) -> bool:
    if days_left is not None and days_left < _MIN_DAYS_LEFT:
        return True
    return free_bytes < _MIN_FREE_FRACTION * (used_bytes + free_bytes)


def record_storage_size(store: Store) -> None:
    """Record the store's size for the current sampling interval, and delete samples that are too old."""
    now = datetime.now(UTC)
    start_minute = now.minute - now.minute % _SAMPLE_INTERVAL_MINUTES
    interval_start = now.replace(minute=start_minute, second=0, microsecond=0)
    with store.begin_transaction() as connection:
        used_bytes = retention.measure_used_bytes(connection)
        retention.record_storage_size(connection, interval_start, used_bytes, now - _HISTORY_DURATION)


def set_capacity(store: Store, capacity: int | None) -> Storage:
    """Set the capacity in bytes that the forecast assumes, and return the new forecast. None or 0 removes it."""
    with store.begin_transaction() as connection:
        set_state(connection, "capacity", number=capacity or None)
    return describe_storage(store)


def trim_log(store: Store, model_cache: ModelCache) -> dict[str, int]:
    """Delete expired decisions, and return how many were deleted for each model that has a retention period.

    The log is aggregated first, so the totals still include the deleted decisions.
    """
    with store.begin_transaction() as connection:
        settings_by_model = load_all_settings(connection)
    retention_periods = {
        model_name: timedelta(days=settings.retention_days)
        for model_name, settings in settings_by_model.items()
        if settings.retention_days
    }
    if retention_periods:
        aggregate_log(store, model_cache)
    current_hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    return {
        model_name: retention.delete_expired_decisions(store, model_name, current_hour - period)
        for model_name, period in retention_periods.items()
    }
