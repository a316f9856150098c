"""The totals by action that reports show for a model with bands."""

from collections.abc import Sequence

from rulewood.evaluation.formatting import format_number, format_percent
from rulewood.evaluation.metrics import ClassEvaluation, Evaluation
from rulewood.evaluation.positive_class import PositiveClass
from rulewood.model.rule import Rule, Statistics


def format_action_totals(
    rules: Sequence[Rule], actions: Sequence[str], target_name: str, evaluation: Evaluation
) -> tuple[list[str], list[list[str]]]:
    """Return the headings of a table, and a row for each of `actions` with the totals of the rules that have it."""
    positive_class = None
    if isinstance(evaluation, ClassEvaluation) and evaluation.positive is not None:
        positive_class = PositiveClass(target_name, evaluation.positive)
    headings = ["Action", "Rules", "Training rows", "Coverage"]
    headings.append(f"Rate of {positive_class.label}" if positive_class else "Mean")
    has_holdout = any(rule.holdout for rule in rules)
    if has_holdout:
        headings += ["Held-out rows", "Held-out coverage", "Held-out rate" if positive_class else "Held-out mean"]

    rows = []
    for action in actions:
        action_rules = [rule for rule in rules if rule.action == action]
        row = [action, f"{len(action_rules):,}"]
        row += _format_totals([rule.training for rule in action_rules], positive_class)
        if has_holdout:
            row += _format_totals([rule.holdout for rule in action_rules if rule.holdout], positive_class)
        rows.append(row)
    return headings, rows


def _format_totals(rule_statistics: Sequence[Statistics], positive_class: PositiveClass | None) -> list[str]:
    """Return the row count, the coverage, and the rate of `positive_class` or else the mean target."""
    row_count = sum(statistics.rows for statistics in rule_statistics)
    coverage = sum(statistics.coverage for statistics in rule_statistics)
    if not row_count:
        average = "-"
    elif positive_class:
        positive_count = sum(statistics.class_counts[positive_class.value] for statistics in rule_statistics)
        average = format_percent(positive_count / row_count)
    else:
        weights = [statistics.weighted_rows or statistics.rows for statistics in rule_statistics]
        total = sum(
            (statistics.mean or 0) * weight for statistics, weight in zip(rule_statistics, weights, strict=True)
        )
        average = format_number(total / sum(weights))
    return [f"{row_count:,}", format_percent(coverage), average]
