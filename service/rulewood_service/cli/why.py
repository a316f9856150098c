"""The `why` command, which prints a node's split diagnostics."""

from typing import Annotated

from cyclopts import Parameter

from rulewood.core import format_value
from rulewood.evaluation import format_number, format_row_weight
from rulewood_service.cli.output import Printer, print_json
from rulewood_service.cli.parameters import JsonFlag, ModelArgument, SourceOptions, VersionOption
from rulewood_service.cli.progress import show_progress_bar
from rulewood_service.store.database import Store

# Lazy, because `explain_node` imports numba, which is slow to load and which `--help` does not need.
lazy from rulewood.fitting import Working
lazy from rulewood_service.workflows.editing.split_diagnostics import explain_node


def show_split_diagnostics(
    model: ModelArgument,
    /,
    *,
    node: Annotated[int, Parameter(help="A node number from `rulewood rules --tree`. By default, the root.")] = 0,
    version: VersionOption = None,
    source: SourceOptions = None,
    json: JsonFlag = False,
) -> None:
    """Print a node's impurity, each field's best split there, and the node's branches."""
    with Store() as store, show_progress_bar() as progress:
        diagnostics = explain_node(store, model, version, node, source, progress)
    if json:
        print_json(diagnostics)
        return
    printer = Printer()
    _print_node_summary(printer, node, diagnostics)
    if diagnostics.candidates:
        printer.print_line()
        _print_candidate_splits(printer, diagnostics)
    printer.print_line()
    if diagnostics.branches:
        printer.print_table([">Node", "Branch"], [[branch.node, branch.test] for branch in diagnostics.branches])
    else:
        printer.print_line("This node is a rule: no test was found here, or pruning or a limit took it away.")
    for note in diagnostics.notes:
        printer.print_line((note, "yellow"))


def _print_node_summary(printer: Printer, node: int, diagnostics: Working) -> None:
    path = " AND ".join(branch.test for branch in diagnostics.path) or "the root"
    printer.print_line((f"Node {node}", "bold"), f": {path}", hanging_indent="  ")
    weights = format_row_weight(diagnostics.weight)
    for class_value, weight in diagnostics.class_weights.items():
        if weight:
            weights += f", {format_number(weight)} {format_value(class_value)}"
    impurity = _format_impurity(diagnostics.impurity, diagnostics.measure)
    printer.print_line(f"{weights}. ", (f"{diagnostics.measure.title()} {impurity}", "bold"), hanging_indent="  ")


def _print_candidate_splits(printer: Printer, diagnostics: Working) -> None:
    rows = []
    for candidate in diagnostics.candidates:
        if candidate.chosen:
            status = "field tested here"
        elif candidate.eligible:
            status = ""
        else:
            status = "ruled out"
        gain = _format_impurity(candidate.gain, diagnostics.measure)
        penalty = f"{candidate.penalty:.4f}" if candidate.penalty else ""
        split_information = f"{candidate.split_information:.4f}"
        gain_ratio = _format_impurity(candidate.ratio, diagnostics.measure)
        rows.append([candidate.field, candidate.test, gain, penalty, split_information, gain_ratio, status])
    printer.print_table(["Field", "Best test", ">Gain", ">Penalty", ">Split information", ">Ratio", ""], rows)


def _format_impurity(value: float, measure: str) -> str:
    """Format an impurity or a gain. Variance depends on the target's scale, so it has no fixed number of decimals."""
    return format_number(value) if measure == "variance" else f"{value:.4f}"
