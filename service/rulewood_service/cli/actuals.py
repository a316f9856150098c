"""The `actuals` command."""

from typing import Annotated

from cyclopts import Parameter

from rulewood.evaluation import format_count
from rulewood_service.cli.output import Printer, print_json, print_warning
from rulewood_service.cli.parameters import AuthorOption, JsonFlag, ModelArgument, SourceOptions, resolve_author
from rulewood_service.cli.progress import show_progress_bar
from rulewood_service.store.database import Store

# Lazy, because it imports numba, which is slow to load.
lazy from rulewood_service.workflows.monitoring.actuals_import import import_actuals

_MAX_PRINTED_ERRORS = 5


def record_actuals(
    model: ModelArgument,
    /,
    *,
    actual: Annotated[str | None, Parameter(help="The column of actuals. By default, the target column.")] = None,
    key: Annotated[
        tuple[str, ...], Parameter(help="A key column of the record. By default decision_id, or else the model's key.")
    ] = (),
    observed_at: Annotated[
        str | None,
        Parameter(help="The column of observation times. A row attaches to its key's latest decision before its time."),
    ] = None,
    source: SourceOptions = None,
    by: AuthorOption = None,
    json: JsonFlag = False,
) -> None:
    """Import actuals from a table or file, and print how many matched a logged decision."""
    with Store() as store, show_progress_bar() as progress:
        result = import_actuals(store, model, source, actual, key, resolve_author(by), progress, observed_at)
    if json:
        print_json(result)
        return
    Printer().print_line(
        (f"{format_count(result.recorded, 'actual')} recorded", "bold"),
        f"; {result.unchanged:,} known already or superseded, {result.unmatched:,} without a logged decision",
        f", {result.unreadable:,} unreadable",
    )
    distinct_messages = list(dict.fromkeys(error.message for error in result.errors))
    for message in distinct_messages[:_MAX_PRINTED_ERRORS]:
        print_warning(message)
