"""The `history` command."""

from datetime import datetime
from typing import Annotated

from cyclopts import Parameter

from rulewood.core import RulewoodError
from rulewood.evaluation import format_timestamp
from rulewood_service.cli.output import Printer, print_json
from rulewood_service.cli.parameters import JsonFlag, ModelArgument
from rulewood_service.store.database import Store
from rulewood_service.store.history import Promotion, Review
from rulewood_service.store.timestamps import parse_timestamp
from rulewood_service.workflows.registry.audit_trail import SettingsEvent, list_events
from rulewood_service.workflows.registry.queries import list_promotions


def show_history(
    model: ModelArgument,
    /,
    *,
    at: Annotated[
        str | None, Parameter(help="Show only the version that was live at this ISO 8601 time, by default in UTC.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """List a model's promotions, reviews and settings changes, or only the promotion in effect at `at`."""
    timestamp = None if at is None else _parse_timestamp(at)
    with Store() as store:
        events = list_events(store, model) if timestamp is None else list_promotions(store, model, at=timestamp).items
    if json:
        print_json(events)
    elif events:
        Printer().print_table(["When", ">Version", "What", "By", "Why"], map(_format_event_row, events))
    else:
        print(f"No version of {model} was live then.")


def _parse_timestamp(text: str) -> datetime:
    try:
        return parse_timestamp(text)
    except ValueError:
        raise RulewoodError(f'--at must be a timestamp such as 2024-03-01T09:30, got "{text}".') from None


def _format_event_row(event: Promotion | Review | SettingsEvent) -> list[object]:
    action = event.verdict if isinstance(event, Review) else event.action
    return [format_timestamp(event.made_at), event.version, action, event.made_by, event.reason]
