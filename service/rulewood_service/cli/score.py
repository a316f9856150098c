"""The `score` and `evaluate` commands, which apply a version to every row of a source."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulewood.core import RulewoodError, format_value
from rulewood.evaluation import format_count
from rulewood_service.cli.output import Printer, print_json, print_warning
from rulewood_service.cli.parameters import (
    ClusterOption,
    JsonFlag,
    ModelArgument,
    SourceOptions,
    TopOption,
    VersionOption,
)
from rulewood_service.cli.progress import show_progress_bar
from rulewood_service.spec import Source
from rulewood_service.store.database import Store
from rulewood_service.workflows.scoring.batch_scorer import ScoringSummary
from rulewood_service.workflows.scoring.table_scoring import Destination, score_in_database, score_source
lazy from rulewood_service.cli.report import load_positive_class, print_evaluation
lazy from rulewood_service.workflows.registry.queries import list_rules
lazy from rulewood_service.workflows.scoring.evaluation import evaluate_source

KeyOption = Annotated[
    tuple[str, ...], Parameter(help="A column that identifies a row. By default, the model's key or the primary key.")
]

_MAX_PRINTED_ERRORS = 10


def score_rows(
    model: ModelArgument,
    /,
    *,
    output: Annotated[Path | None, Parameter(help="The CSV file to write.")] = None,
    into: Annotated[str | None, Parameter(help="The SQL table to create, instead of a file.")] = None,
    into_database: Annotated[
        str | None, Parameter(help="The database for that table. By default, the source database.")
    ] = None,
    replace: Annotated[bool, Parameter(help="Overwrite that table if it exists.")] = False,
    in_database: Annotated[
        bool, Parameter(help="Run the rules as SQL in the source database, so that no row leaves it.")
    ] = False,
    cluster: ClusterOption = None,
    source: SourceOptions = None,
    key: KeyOption = (),
    version: VersionOption = None,
    json: JsonFlag = False,
) -> None:
    """Decide every row of a source, and write the decisions to a CSV file or a SQL table."""
    destination = Destination(output, into, into_database, replace)
    if in_database and cluster is not None:
        raise RulewoodError("The options cannot be combined: pass either --in-database or --cluster.")
    source = source or Source()
    with Store() as store, show_progress_bar() as progress:
        if in_database:
            summary = score_in_database(store, model, version, source, key, destination, progress)
        else:
            summary = score_source(store, model, version, source, key, destination, progress, cluster=cluster)
    _print_row_errors(summary, "They are in the output with no decision, and the cause in its error column.")
    if json:
        print_json({**dict(summary), "notes": progress.notes})
        return
    decided_count = format_count(summary.rows - summary.unreadable_rows, "row")
    Printer().print_line(
        (decided_count, "bold"), f" decided by {model} version {summary.version}, and written to {summary.output}"
    )


def evaluate_version(
    model: ModelArgument,
    /,
    *,
    source: SourceOptions = None,
    key: KeyOption = (),
    version: VersionOption = None,
    top: TopOption = None,
    json: JsonFlag = False,
) -> None:
    """Print a version's metrics on a source that has the target column, overall and for each rule that fired."""
    with Store() as store, show_progress_bar() as progress:
        summary = evaluate_source(store, model, version, source or Source(), key, progress)
    _print_row_errors(summary, "They are left out of the metrics.")
    if json:
        print_json({**dict(summary), "notes": progress.notes})
        return
    printer = Printer()
    printer.print_line(
        (f"{model} version {summary.version}", "bold"),
        f": {format_count(summary.rows, 'row')}, {summary.skipped_rows:,} without a target",
    )
    with Store() as store:
        positive_class = load_positive_class(store, model, summary.version)
        stored_rules = {rule.id: rule for rule in list_rules(store, model, summary.version).items}
    print_evaluation(printer, summary.evaluation, positive_class)
    fired_rules = [rule for rule in summary.rules if rule.figures.rows]
    fired_rules.sort(key=lambda rule: rule.figures.rows, reverse=True)
    for rule in fired_rules[:top]:
        statistics = {"here": rule.figures, "training": rule.training}
        rates_text = None
        if positive_class:
            rates = {heading: positive_class.compute_rate(statistics[heading]) for heading in statistics}
            rates_text = positive_class.format_rates(rates)
        printer.print_rule(rule.id, str(stored_rules[rule.id]), statistics, rates=rates_text)


def _print_row_errors(summary: ScoringSummary, consequence: str) -> None:
    if summary.unreadable_rows:
        print_warning(f"{format_count(summary.unreadable_rows, 'row')} could not be decided. {consequence}")
    for error in summary.errors[:_MAX_PRINTED_ERRORS]:
        row_key = ", ".join(f"{name} {format_value(value)}" for name, value in error.key.items())
        print_warning(f"  {row_key}: {error.message}")
