"""The `decisions` command, which reads the decision log."""

import sys
from itertools import chain, islice
from typing import Annotated

from cyclopts import Parameter, validators

from rulewood.core import format_value
from rulewood.evaluation import format_percent, format_timestamp
from rulewood.inference import JsonObject, get_outcome
from rulewood_service.cli.decide import print_decision
from rulewood_service.cli.output import Printer, print_json
from rulewood_service.cli.parameters import JsonFlag
from rulewood_service.json_codec import dump_json
from rulewood_service.store.database import Store
from rulewood_service.store.decisions.search import LogQuery
from rulewood_service.workflows.decisions.explanations import get_logged_decision, replay_decision
from rulewood_service.workflows.decisions.log import LOG_PAGE_SIZE, LogFormat, export_decisions, iterate_decision_pages
from rulewood_service.workflows.decisions.model_cache import ModelCache

_DEFAULT_LIMIT = 50


def show_decisions(
    id: Annotated[str | None, Parameter(help="The decision to show. Without it, the latest are listed.")] = None,
    /,
    *,
    replay: Annotated[int | None, Parameter(help="Explain that decision's record on this version instead.")] = None,
    query: Annotated[LogQuery | None, Parameter(name="*", group="Search")] = None,
    limit: Annotated[
        int,
        Parameter(
            help="The maximum number to list. It does not apply to --export.", validator=validators.Number(gte=1)
        ),
    ] = _DEFAULT_LIMIT,
    export: Annotated[LogFormat | None, Parameter(help="Write every match to standard output in this format.")] = None,
    json: JsonFlag = False,
) -> None:
    """Show or replay the decision `id`. Without `id`, list or export the decisions that match `query`."""
    query = query or LogQuery()
    with Store() as store:
        if id is not None:
            _show_decision(store, id, replay, json)
        elif export:
            sys.stdout.buffer.writelines(export_decisions(store, ModelCache(store), query, export))
        else:
            _list_decisions(store, query, limit, json)


def _show_decision(store: Store, decision_id: str, replay_version: int | None, as_json: bool) -> None:
    model_cache = ModelCache(store)
    if replay_version is None:
        response = get_logged_decision(store, model_cache, decision_id)
    else:
        response = replay_decision(store, model_cache, decision_id, replay_version, is_admin=True)
    if response.get("masked") and not as_json:
        _print_masked_decision(response)
    else:
        print_decision(response, as_json)


def _print_masked_decision(response: JsonObject) -> None:
    printer = Printer()
    origin = f"  {response['model']} version {response['version']}, decision {response['decision_id']}"
    printer.print_line((format_value(get_outcome(response)), "bold"), (origin, "dim"))
    printer.print_line((f"{format_timestamp(response['decided_at'])}  ", "dim"), dump_json(response["record"]).decode())
    printer.print_rule(response["rule"]["id"], response["rule"]["text"], {})
    printer.print_line("The explanation is masked, because it depends on private values.")


def _list_decisions(store: Store, query: LogQuery, limit: int, as_json: bool) -> None:
    pages = iterate_decision_pages(store, ModelCache(store), query, min(limit, LOG_PAGE_SIZE))
    decisions = list(islice(chain.from_iterable(pages), limit))
    if as_json:
        print_json(decisions)
        return
    has_actions = any(decision["action"] for decision in decisions)
    action_headers = ["Action", ">Risk"] if has_actions else []
    headers = [">Id", "When", "Model", ">Version", *action_headers, "Decision", "Actual", "Rule"]
    Printer().print_table(headers, [_format_decision_row(decision, has_actions) for decision in decisions])


def _format_decision_row(decision: JsonObject, has_actions: bool) -> list[object]:
    version = f"{decision['version']} (trial)" if decision["trial"] else decision["version"]
    cells = [decision["decision_id"], format_timestamp(decision["decided_at"]), decision["model"], version]
    if has_actions:
        # In regression, `confidence` is null, and the risk is the decision itself.
        has_probability = None not in (decision["risk"], decision["confidence"])
        cells += [decision["action"] or "", format_percent(decision["risk"]) if has_probability else ""]
    return [*cells, decision["decision"], decision["actual"] or "", decision["rule_id"]]
