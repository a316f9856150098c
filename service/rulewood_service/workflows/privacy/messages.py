"""Mask messages about a source's columns: errors, the results of jobs, and events.

Such a message can quote cell values in many wordings, so one that names a private column is replaced as a whole.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from rulewood.core import DataError
from rulewood_service.errors import SourceError
from rulewood_service.store.events import Event
from rulewood_service.store.jobs import Job
from rulewood_service.store.settings import Settings, load_all_settings, load_settings_history

# These start the errors of `open_relation` that quote a driver, which can quote a value without naming its column.
_DRIVER_ERROR_PREFIXES = ("Cannot read the table from ", "Cannot run the query, ")


@contextmanager
def mask_errors(private_fields: Collection[str]) -> Iterator[None]:
    """Mask the message of a DataError or SourceError that the block raises."""
    try:
        yield
    except (DataError, SourceError) as error:
        message = _mask_message(str(error), private_fields)
        if message == str(error):
            raise
        raise (SourceError if isinstance(error, SourceError) else DataError)(message) from None


def mask_jobs(connection: sa.Connection, jobs: Iterable[Job]) -> list[Job]:
    """Return `jobs`, with the cause of each failure masked."""
    settings_by_model = load_all_settings(connection)
    masked_jobs = []
    for job in jobs:
        message = job.message
        if job.status == "failed" and message:
            message = _mask_message(message, settings_by_model.get(job.model, Settings()).private)
        masked_jobs.append(job.model_copy(update={"message": message}))
    return masked_jobs


def mask_events(connection: sa.Connection, events: Iterable[Event]) -> list[Event]:
    """Return `events`, with the causes of failed jobs masked, and drift alerts that predate a column's privacy."""
    settings_by_model = load_all_settings(connection)
    masked_events = []
    for event in events:
        private_fields = settings_by_model.get(event.model or "", Settings()).private
        changes: dict[str, object] = {}
        if event.kind == "job" and event.detail["status"] == "failed":
            message = _mask_message(event.message, private_fields)
            changes = {"message": message, "detail": event.detail | {"message": message}}
        elif event.kind == "drift" and private_fields and _predates_privacy(connection, event, private_fields):
            message = f"{event.model} version {event.detail['version']} has drifted. The signals are masked."
            changes = {"message": message, "detail": event.detail | {"signals": []}}
        masked_events.append(event.model_copy(update=changes))
    return masked_events


def _mask_message(message: str, private_fields: Collection[str]) -> str:
    for name in private_fields:
        if f'"{name}"' in message:
            return f'The private column "{name}" cannot be used as it is. The cause is masked, as it can quote values.'
    if private_fields and message.startswith(_DRIVER_ERROR_PREFIXES):
        return "The source's database reported an error. The cause is masked, as it can quote private values."
    return message


def _predates_privacy(connection: sa.Connection, event: Event, private_fields: Collection[str]) -> bool:
    """Return whether any of `private_fields` was not private when `event` was recorded.

    A signal can quote a field other than its subject, as a signal on firing rates does.
    """
    revisions = load_settings_history(connection, event.model or "")
    earlier_settings = [revision.settings for revision in revisions if revision.made_at <= event.made_at]
    return not set(private_fields).issubset(earlier_settings[-1].private if earlier_settings else ())
