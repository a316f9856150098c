"""The `webhook` command."""

from typing import Annotated

from cyclopts import Parameter
from pydantic import ValidationError

from rulewood.core import RulewoodError
from rulewood.evaluation import format_timestamp
from rulewood_service.cli.output import Printer, print_json
from rulewood_service.cli.parameters import JsonFlag
from rulewood_service.store.database import Store
from rulewood_service.workflows.monitoring.webhook import WebhookRequest, get_webhook, list_events, set_webhook

_MAX_LISTED_EVENTS = 10


def manage_webhook(
    url: Annotated[str | None, Parameter(help="The URL to post job results and alerts to.")] = None,
    /,
    *,
    remove: Annotated[bool, Parameter(help="Remove the webhook.")] = False,
    json: JsonFlag = False,
) -> None:
    """Optionally set or remove the webhook, then print it with its new secret or the latest events."""
    request = None if url is None or remove else _parse_webhook_url(url)
    with Store() as store:
        webhook = set_webhook(store, request) if request or remove else get_webhook(store)
        events = list_events(store, _MAX_LISTED_EVENTS)
    if json:
        print_json({**dict(webhook), "events": events})
        return
    printer = Printer()
    if webhook.url:
        printer.print_line(f"A worker posts job results and alerts to {webhook.url}")
    else:
        printer.print_line("There is no webhook.")
    if webhook.secret:
        printer.print_line("They are signed with this secret, which is not shown again: ", (webhook.secret, "bold"))
    elif events:
        rows = [
            [format_timestamp(event.made_at), event.kind, event.model or "", event.delivery or ""] for event in events
        ]
        printer.print_table(["When", "Kind", "Model", "Delivery"], rows)


def _parse_webhook_url(url: str) -> WebhookRequest:
    try:
        return WebhookRequest.model_validate({"url": url})
    except ValidationError:
        # The message omits `url`, which may contain credentials.
        raise RulewoodError("The webhook must be an http or https URL.") from None
