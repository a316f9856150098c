"""Start scheduled retraining jobs.

Whether a job is due follows from the model's settings and its latest job. Any number of ticks that passed while no
worker ran therefore start one job.
"""

from datetime import UTC, datetime
from itertools import takewhile

import sqlalchemy as sa
from croniter import croniter

from rulewood_service.store.database import Store
from rulewood_service.store.history import lock_model
from rulewood_service.store.jobs import find_jobs, insert_job
from rulewood_service.store.settings import load_all_settings, load_settings_history
from rulewood_service.store.versions.catalog import find_version

_SCHEDULE_AUTHOR = "schedule"


def request_scheduled_jobs(store: Store) -> None:
    """Queue a job for each model whose schedule has fired since it was set, and since the model's latest job."""
    with store.begin_transaction() as connection:
        scheduled_models = [name for name, settings in load_all_settings(connection).items() if settings.schedule]
        due_models = [name for name in scheduled_models if _is_job_due(connection, name)]
    for model_name in due_models:
        with store.begin_transaction() as connection:
            lock_model(connection, model_name)
            if _is_job_due(connection, model_name):  # Another worker may have acquired the lock first.
                insert_job(connection, model_name, False, _SCHEDULE_AUTHOR)


def _is_job_due(connection: sa.Connection, model_name: str) -> bool:
    revisions = load_settings_history(connection, model_name)
    schedule = revisions[-1].settings.schedule
    if not schedule:
        return False
    *_, first_revision = takewhile(lambda revision: revision.settings.schedule == schedule, reversed(revisions))
    start_time = first_revision.made_at
    for latest_job in find_jobs(connection, 1, model=model_name):
        if latest_job.finished_at is None:
            return False
        # The two times may come from different machines' clocks.
        start_time = max(start_time, latest_job.made_at, latest_job.finished_at)
    if croniter(schedule, start_time).get_next(datetime) > datetime.now(UTC):
        return False
    return bool(find_version(connection, model_name).spec.source)
