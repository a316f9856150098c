"""The `replay` command."""

from typing import Annotated

from cyclopts import Parameter, validators

from rulewood_service.cli.output import Printer, print_json
from rulewood_service.cli.parameters import JsonFlag, ModelArgument
from rulewood_service.store.database import Store
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.retraining.replay import DEFAULT_REPLAY_LIMIT, MAX_REPLAY_LIMIT, replay_traffic


def replay_decisions(
    model: ModelArgument,
    version: Annotated[int, Parameter(help="The candidate version.")],
    /,
    *,
    against: Annotated[int | None, Parameter(help="The version to compare with. By default, the live one.")] = None,
    limit: Annotated[
        int,
        Parameter(
            help="The number of recent decisions to replay.", validator=validators.Number(gte=1, lte=MAX_REPLAY_LIMIT)
        ),
    ] = DEFAULT_REPLAY_LIMIT,
    json: JsonFlag = False,
) -> None:
    """Decide recent logged records on `version` and on `against`, and print how the two compare."""
    with Store() as store:
        result = replay_traffic(store, ModelCache(store), model, version, against, limit)
    if json:
        print_json(result)
        return
    printer = Printer()
    printer.print_line(result.message)
    if result.action_changes:
        headers = [f"Action in version {result.against}", f"In version {result.version}", ">Decisions"]
        rows = [[change.live, change.candidate, f"{change.rows:,}"] for change in result.action_changes]
        printer.print_table(headers, rows)
