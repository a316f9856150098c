"""The `diff` command, and the text output for comparisons that `edit --preview` shares."""

from typing import Annotated

from cyclopts import Parameter

from rulewood.evaluation import format_count, format_metric_comparison
from rulewood.model import format_rule_statement
from rulewood_service.cli.output import Printer, print_json
from rulewood_service.cli.parameters import JsonFlag, ModelArgument
from rulewood_service.json_codec import dump_json
from rulewood_service.store.database import Store
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.editing.diff import (
    Comparison,
    Effect,
    RuleLine,
    compare_versions,
    compute_version_effect,
)

_MAX_PRINTED_RULES = 10
_RULE_INDENT = " " * 16
_EXAMPLE_INDENT = " " * 11


def diff_versions(
    model: ModelArgument,
    a: Annotated[int, Parameter(help="The earlier version.")],
    b: Annotated[int, Parameter(help="The later version.")],
    /,
    *,
    rules_only: Annotated[bool, Parameter(help="Do not read the source or the decision log.")] = False,
    json: JsonFlag = False,
) -> None:
    """Compare the rules, metrics and decisions of versions `a` and `b`."""
    with Store() as store:
        model_cache = ModelCache(store)
        comparison = compare_versions(store, model_cache, model, a, b)
        effect = None if rules_only else compute_version_effect(store, model_cache, model, a, b)
    if json:
        print_json({**dict(comparison), "effect": effect})
        return
    printer = Printer()
    print_comparison(printer, comparison, f"Version {a}", f"Version {b}")
    if effect:
        print_effect(printer, effect)


def print_comparison(printer: Printer, comparison: Comparison, before_title: str, after_title: str) -> None:
    """Print the removed, added and changed rules, the warnings, and a table of metrics with the two column titles."""
    changes = comparison.rules
    printer.print_line((changes.format_summary(), "bold"))
    for sign, style, rules in (("-", "yellow", changes.removed_rules), ("+", "green", changes.added_rules)):
        for rule in rules[:_MAX_PRINTED_RULES]:
            _print_rule_line(printer, sign, style, rule)
    for changed_rule in changes.changed_rules[:_MAX_PRINTED_RULES]:
        _print_rule_line(printer, "~", "cyan", changed_rule)
    for warning in comparison.warnings:
        printer.print_line((warning, "yellow"))

    rows = format_metric_comparison(comparison.before, comparison.after)
    printer.print_line()
    printer.print_table(["", f">{before_title}", f">{after_title}"], rows)


def _print_rule_line(printer: Printer, sign: str, style: str, rule: RuleLine) -> None:
    statement = format_rule_statement(rule.text, rule.action)
    support = f"  {format_count(rule.rows, 'row')}"
    printer.print_line((f"{sign} {rule.id}  ", style), statement, (support, "dim"), hanging_indent=_RULE_INDENT)
    for note in rule.list_notes():
        printer.print_line(_RULE_INDENT, (note, "dim"), hanging_indent=_RULE_INDENT)


def print_effect(printer: Printer, effect: Effect) -> None:
    """Print how many source rows and logged records change decision, with an example for each pair of outcomes."""
    for noun, changes in (("source row", effect.source), ("recent logged record", effect.logged)):
        if not changes or not changes.rows:
            continue
        printer.print_line()
        printer.print_line(
            (f"{changes.changed:,} of {format_count(changes.rows, noun)} change {changes.compared}", "bold")
        )
        for shift in changes.shifts:
            example = dump_json(shift.examples[0]).decode()
            printer.print_line(f"{shift.rows:>9,}  {shift.before} → {shift.after}")
            printer.print_line((f"{'such as':>9}  {example}", "dim"), hanging_indent=_EXAMPLE_INDENT)
