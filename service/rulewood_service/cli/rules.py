"""The `rules` and `rule` commands."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from cyclopts import Parameter

from rulewood.core import format_value, quote_if_needed
from rulewood.evaluation import (
    PositiveClass,
    find_positive_class,
    format_count,
    format_percent,
    format_rule_count,
    format_timestamp,
)
from rulewood.inference import Engine
from rulewood.model import MANUAL_LABEL, ManualEdit, describe_unknown_values, format_rule_statement
from rulewood_service.cli.output import Printer, Segment, print_json
from rulewood_service.cli.parameters import (
    AuthorOption,
    JsonFlag,
    ModelArgument,
    TopOption,
    VersionOption,
    resolve_author,
)
from rulewood_service.store.annotations import AnnotationKind
from rulewood_service.store.database import Store
from rulewood_service.store.versions.loader import StoredRule
from rulewood_service.store.versions.rule_search import RuleQuery
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.registry import queries
from rulewood_service.workflows.registry.annotations import NewRemark, add_annotation, list_annotations

# Lazy, because it imports numba, which is slow to load.
lazy from rulewood_service.workflows.scoring.samples import sample_rows


def list_rules(
    model: ModelArgument,
    /,
    *,
    version: VersionOption = None,
    tree: Annotated[bool, Parameter(help="Draw the tree instead of listing rules.")] = False,
    top: TopOption = None,
    query: Annotated[RuleQuery | None, Parameter(name="*", group="Choosing rules")] = None,
    where: Annotated[bool, Parameter(help="Show each rule's SELECT statement.")] = False,
    json: JsonFlag = False,
) -> None:
    """List the rules that match `query`, or draw the whole tree."""
    query = query or RuleQuery()
    if query.sort is None and (top or not json):
        query = query.model_copy(update={"sort": "rows"})
    with Store() as store:
        if tree:
            page = queries.list_rules(store, model, version, include_sql=json)
        else:
            page = queries.list_rules(store, model, version, 0, top, query, include_sql=where or json)
        if json:
            print_json(page.items)
            return
        detail = queries.describe_version(store, model, page.version)
        positive_class = find_positive_class(detail.target, detail.report.evaluation)
        edits = queries.convert_manual_changes(detail.manual_changes)
        override_count = len(detail.spec.options.override) if page.total == detail.rules else 0
        printer = Printer()
        title = f"{model} version {page.version}"
        printer.print_line((title, "bold"), f": {format_rule_count(page.total, override_count)}")
        if tree:
            engine = ModelCache(store).load(model, page.version).engine
            _print_tree(printer, engine, page.items, positive_class, edits)
        else:
            for rule in page.items:
                _print_list_entry(printer, rule, positive_class, edits, include_sql=where)


def show_rule(
    model: ModelArgument,
    id: Annotated[str, Parameter(help="The rule's id.")],
    /,
    *,
    comment: Annotated[str | None, Parameter(help="Add a comment.")] = None,
    mark: Annotated[Literal["reviewed", "questioned", "none"] | None, Parameter(help="Set the review status.")] = None,
    label: Annotated[str | None, Parameter(help="Set the label that explanations use for the rule.")] = None,
    rows: Annotated[int, Parameter(help="Show this many source rows that match the rule.")] = 0,
    version: VersionOption = None,
    by: AuthorOption = None,
    json: JsonFlag = False,
) -> None:
    """Add any given annotations to a rule, then print it with its annotations and sample rows."""
    # An annotation with empty text clears the previous one.
    review_status = "" if mark == "none" else mark
    new_annotations: dict[AnnotationKind, str | None] = {"comment": comment, "mark": review_status, "label": label}
    with Store() as store:
        for kind, text in new_annotations.items():
            if text is not None:
                add_annotation(store, model, id, NewRemark(kind=kind, text=text), resolve_author(by), version)
        version_number, rule, versions_with_rule = queries.find_rule(store, model, version, id)
        detail = queries.describe_version(store, model, version_number)
        annotations = list_annotations(store, model, id)
        sample = sample_rows(store, model, version_number, id, rows) if rows > 0 else []
    if json:
        versions = {"version": version_number, "versions": versions_with_rule}
        print_json({**versions, "rule": rule, "remarks": annotations, "rows": sample})
        return
    printer = Printer()
    version_list = ", ".join(map(str, versions_with_rule))
    printer.print_line((f"{model} version {version_number}", "bold"), f"; the rule is in {version_list}")
    positive_class = find_positive_class(detail.target, detail.report.evaluation)
    _print_stored_rule(printer, rule, positive_class, queries.convert_manual_changes(detail.manual_changes))
    printer.print_code(rule.select)
    for annotation in annotations:
        attribution = f"by {annotation.made_by}, {format_timestamp(annotation.made_at)}"
        printer.print_detail(annotation.kind, f"{annotation.text or '(taken away)'}  {attribution}")
    if sample:
        _print_sample(printer, sample)


def _print_stored_rule(
    printer: Printer, rule: StoredRule, positive_class: PositiveClass | None, edits: Sequence[ManualEdit]
) -> None:
    statistics = {"training": rule.training, "held out": rule.holdout}
    rates_text = None
    if positive_class:
        rates = {heading: positive_class.compute_rate(statistics[heading]) for heading in statistics}
        live_rate = positive_class.convert_precision(rule.live.precision, rule.outcome) if rule.live else None
        rates_text = positive_class.format_rates({"expected": rule.risk, **rates, "live": live_rate})
    printer.print_rule(rule.id, format_rule_statement(rule.text, rule.action), statistics, rule.live, rates_text)
    if rule.unknown_note:
        printer.print_detail("unknown", rule.unknown_note)
    for label in _list_edit_labels(edits, rule.node, rule.manual):
        printer.print_detail("manual", label)


def _list_edit_labels(edits: Sequence[ManualEdit], node: int, is_manual: bool) -> list[str]:
    """Return the labels of the edits at `node`. A rule that keeps its action below a moved threshold has no edit."""
    labels = [edit.format_label() for edit in edits if edit.node == node]
    return labels or ([MANUAL_LABEL] if is_manual else [])


def _print_list_entry(
    printer: Printer,
    rule: StoredRule,
    positive_class: PositiveClass | None,
    edits: Sequence[ManualEdit],
    include_sql: bool,
) -> None:
    _print_stored_rule(printer, rule, positive_class, edits)
    notes = []
    if rule.override:
        notes.append("override")
    if rule.worse:
        notes.append("worse on held-out rows")
    notes += [text for text in (rule.mark, rule.label) if text]
    if notes:
        printer.print_detail("note", "; ".join(notes))
    if rule.action is not None:
        risk = "" if rule.confidence is None else f", at {format_percent(rule.risk)} risk"
        printer.print_detail("action", rule.action + risk)
    if include_sql:
        printer.print_code(rule.select)


def _print_sample(printer: Printer, sample: Sequence[Mapping[str, object]]) -> None:
    column_names = list(sample[0])
    rows = [["" if value is None else value for value in row.values()] for row in sample]
    printer.print_line()
    printer.print_table(column_names, rows)


def _print_tree(
    printer: Printer,
    engine: Engine,
    rules: Sequence[StoredRule],
    positive_class: PositiveClass | None,
    edits: Sequence[ManualEdit],
) -> None:
    """Print the overrides, then one line per node. Node numbers are in depth-first order, with the root at 0."""
    rules_by_node = {rule.node: rule for rule in rules}
    for node in engine.tree_model.overrides:
        override = rules_by_node[node]
        printer.print_line(
            ("override  ", "dim"),
            format_rule_statement(override.text, override.action),
            *_format_unknown_note(override.unknown_note),
            (f"  {override.id}", "dim"),
            *_format_edit_labels(edits, node, is_manual=True),
            hanging_indent="  ",
        )

    parents = engine.tree.parent.tolist()
    remaining_child_counts = Counter(parents)
    child_indents = {0: ""}
    for node, parent in enumerate(parents):
        segments: list[Segment]
        if node == 0:
            segments = [quote_if_needed(engine.schema.target.name)]
        else:
            remaining_child_counts[parent] -= 1
            is_last_child = remaining_child_counts[parent] == 0
            connector = "└─ " if is_last_child else "├─ "
            continuation = "   " if is_last_child else "│  "
            child_indents[node] = child_indents[parent] + continuation
            condition = engine.condition_builder.get_branch_condition(node)
            segments = [(child_indents[parent] + connector, "dim"), condition.text]
            unknown_note = describe_unknown_values([condition], engine.uses_blending, engine.tree_model.required_fields)
            segments += _format_unknown_note(unknown_note)
        if node in rules_by_node:
            segments += _format_leaf(rules_by_node[node], positive_class)
        else:
            segments.append((f"  node {node}", "dim"))
        segments += _format_edit_labels(edits, node, node in engine.tree_model.manual_nodes)
        printer.print_line(*segments, hanging_indent=child_indents[node] + "  ")


def _format_unknown_note(note: str | None) -> list[Segment]:
    return [(f" [{note}]", "dim")] if note else []


def _format_edit_labels(edits: Sequence[ManualEdit], node: int, is_manual: bool) -> list[Segment]:
    return [(f"  {label}", "cyan") for label in _list_edit_labels(edits, node, is_manual)]


def _format_leaf(rule: StoredRule, positive_class: PositiveClass | None) -> list[Segment]:
    outcome = quote_if_needed(format_value(rule.outcome))
    if rule.action is not None:
        outcome = f"{quote_if_needed(rule.action)} (predicts {outcome})"
    if positive_class:
        support = positive_class.format_risk_and_observations(rule.risk, rule.training.class_counts)
    elif rule.empty:
        support = "no training rows"
    elif rule.training.correct is None:
        support = format_count(rule.training.rows, "row")
    else:
        support = f"{rule.training.correct:,} of {rule.training.rows:,}"
    if rule.action is not None and rule.confidence is not None and not positive_class:
        support = f"{format_percent(rule.risk)} risk, {support}"
    return [" → ", (outcome, "bold"), (f"  {support}  {rule.id}", "dim")]
