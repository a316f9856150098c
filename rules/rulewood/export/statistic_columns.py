"""The per-rule statistics that the Markdown and XLSX exports show."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from rulewood.evaluation.positive_class import find_positive_class
from rulewood.export.context import ExportContext
from rulewood.model.rule import Rule

type NumberFormat = Literal["count", "percent", "number"]


class StatisticColumn(NamedTuple):
    """A table column with one statistic of each rule."""

    title: str
    number_format: NumberFormat
    get_value: Callable[[Rule], float | None]


def list_statistic_columns(context: ExportContext) -> list[StatisticColumn]:
    """Return the columns that apply to the model's target type, bands and holdout set."""
    tree_model = context.tree_model
    columns = [
        StatisticColumn("Training rows", "count", lambda rule: rule.training.rows),
        StatisticColumn("Coverage", "percent", lambda rule: rule.training.coverage),
    ]
    positive_class = find_positive_class(tree_model.schema.target.name, context.report.evaluation)
    if positive_class:
        title = f"Rate of {positive_class.label}"
        columns.append(StatisticColumn(title, "percent", lambda rule: positive_class.compute_rate(rule.training)))
    if tree_model.schema.is_regression:
        columns += [
            StatisticColumn("Mean", "number", lambda rule: rule.training.mean),
            StatisticColumn("Spread", "number", lambda rule: rule.training.spread),
        ]
        holdout_metric_column = StatisticColumn(
            "Held-out error", "number", lambda rule: rule.holdout.error if rule.holdout else None
        )
    else:
        columns += [
            StatisticColumn("Precision", "percent", lambda rule: rule.training.precision),
            StatisticColumn("Lift", "number", lambda rule: rule.training.lift),
            # The confidence of a manual rule is 1 by definition, which would read as a measurement.
            StatisticColumn("Confidence", "percent", lambda rule: None if rule.manual else rule.confidence),
        ]
        if positive_class or tree_model.policy.band_actions:
            columns.append(StatisticColumn("Risk", "percent", lambda rule: rule.risk))
        holdout_metric_column = StatisticColumn(
            "Held-out precision", "percent", lambda rule: rule.holdout.precision if rule.holdout else None
        )
    if context.holdout_counts:
        columns += [
            StatisticColumn("Held-out rows", "count", lambda rule: rule.holdout.rows if rule.holdout else None),
            holdout_metric_column,
        ]
        if positive_class:
            columns.append(
                StatisticColumn("Held-out rate", "percent", lambda rule: positive_class.compute_rate(rule.holdout))
            )
    return columns
