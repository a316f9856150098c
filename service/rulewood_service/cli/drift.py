"""The `drift` command."""

from collections.abc import Callable

from rulewood.evaluation import Signal, format_count, format_number, format_percent, format_timestamp
from rulewood_service.cli.output import Printer, print_json
from rulewood_service.cli.parameters import JsonFlag, ModelArgument, VersionOption
from rulewood_service.store.database import Store
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.monitoring.aggregation import aggregate_log
from rulewood_service.workflows.monitoring.drift import ActionFigures, check_drift
from rulewood_service.workflows.monitoring.performance import Performance
from rulewood_service.workflows.monitoring.source_check import check_source


def show_drift(model: ModelArgument, /, *, version: VersionOption = None, json: JsonFlag = False) -> None:
    """Update the decision log's aggregates and check the source, then print a version's drift report."""
    with Store() as store:
        model_cache = ModelCache(store)
        aggregate_log(store, model_cache)
        drift = check_drift(store, model_cache, model, version)
        drift = drift.model_copy(update={"source": check_source(store, model)})
    if json:
        print_json(drift)
        return
    printer = Printer()
    printer.print_line(
        (f"{model} version {drift.version}", "bold"),
        f", {format_count(drift.records, 'record')}",
        f" since {format_timestamp(drift.since)}" if drift.since else "",
    )
    printer.print_line((drift.message, "green" if drift.status == "steady" else "yellow"))
    if drift.source and drift.source.error:
        printer.print_line((f"The source cannot be opened. {drift.source.error}", "yellow"))
    format_metric = format_number if drift.metric == "RMSE" else format_percent
    if drift.actions:
        rate_header = f">Rate of {drift.positive}" if drift.positive else ">Mean"
        headers = ["Action", ">Share", ">Expected", ">Actuals", rate_header, ">Expected"]
        printer.print_line()
        printer.print_table(headers, [_format_action_row(action, format_metric) for action in drift.actions])
    if drift.total.actuals:
        headers = ["Decided", ">Decisions", ">Actuals", ">With actuals", f">Live {drift.metric}", ">Expected"]
        printer.print_line()
        printer.print_table(headers, [_format_period_row(row, format_metric) for row in (*drift.months, drift.total)])
    if drift.signals:
        headers = ["", "Kind", "Subject", "Moved most", ">Expected", ">Seen", ">PSI"]
        psi_by_signal = {("field", name): psi for name, psi in drift.field_psi.items()}
        rows = [
            _format_signal_row(
                signal, drift.psi if signal.kind == "rules" else psi_by_signal.get((signal.kind, signal.subject))
            )
            for signal in drift.signals
        ]
        printer.print_line()
        printer.print_table(headers, rows)
        printer.print_line(("A field's share is among its known values. Its PSI includes the unknown ones.", "dim"))
    for note in drift.notes:
        printer.print_line((note, "dim"))


def _format_action_row(action: ActionFigures, format_rate: Callable[[float | None], str]) -> list[str]:
    is_partial = action.compared_rate not in (None, action.rate)
    comparison = f" (against {format_rate(action.compared_rate)} on the same rules)" if is_partial else ""
    return [
        action.action,
        format_percent(action.share),
        format_percent(action.expected_share),
        f"{action.actuals:,}",
        format_rate(action.rate),
        format_rate(action.expected_rate) + comparison,
    ]


def _format_period_row(performance: Performance, format_score: Callable[[float | None], str]) -> list[str]:
    return [
        performance.period,
        f"{performance.decisions:,}",
        f"{performance.actuals:,}",
        format_percent(performance.actuals / performance.decisions if performance.decisions else None),
        format_score(performance.score),
        format_score(performance.expected),
    ]


def _format_signal_row(signal: Signal, psi: float | None) -> list[str]:
    format_statistic = format_number if signal.what == "RMSE" else format_percent
    return [
        "drifting" if signal.drifting else "",
        signal.kind,
        signal.subject,
        signal.what,
        format_statistic(signal.expected),
        format_statistic(signal.seen),
        "" if psi is None else f"{psi:.3f}",
    ]
