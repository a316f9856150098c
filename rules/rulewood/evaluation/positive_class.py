"""The rate of the positive class, which is how a rule or decision of a two-class model is shown to people."""

from collections.abc import Mapping
from typing import NamedTuple

from rulewood.core.conditions import quote_if_needed
from rulewood.core.values import Value, format_value
from rulewood.evaluation.formatting import format_percent
from rulewood.evaluation.metrics import ClassEvaluation, Evaluation
from rulewood.model.rule import Statistics, compute_wilson_interval


class PositiveClass(NamedTuple):
    """The class of a two-class target whose probability is the risk."""

    target_name: str
    value: Value

    @property
    def label(self) -> str:
        """The class as a condition, such as "churned = yes". A class like "yes" or 1 means nothing by itself."""
        return f"{quote_if_needed(self.target_name)} = {quote_if_needed(format_value(self.value))}"

    def compute_rate(self, statistics: Statistics | None) -> float | None:
        """Return the fraction of a rule's rows that have this class, or None if it has no rows."""
        if statistics is None or not statistics.rows:
            return None
        return statistics.class_counts[self.value] / statistics.rows

    def compute_interval(self, statistics: Statistics) -> tuple[float, float] | None:
        """Return the 95% Wilson score interval of `compute_rate`, or None if the rule has no rows."""
        if not statistics.rows:
            return None
        return compute_wilson_interval(statistics.class_counts[self.value], statistics.rows)

    def convert_precision(self, precision: float | None, outcome: Value) -> float | None:
        """Return the rate of this class among rows of which the fraction `precision` has the class `outcome`."""
        return precision if precision is None or outcome == self.value else 1 - precision

    def format_observations(self, class_counts: Mapping[Value, int]) -> str:
        """Return the observed counts and rate, such as "9 of 32 (28.1%)", or "-" if there are no rows."""
        row_count = sum(class_counts.values())
        if not row_count:
            return "-"
        positive_count = class_counts[self.value]
        return f"{positive_count:,} of {row_count:,} ({format_percent(positive_count / row_count)})"

    def format_risk(self, risk: float | None) -> str:
        """Return a stated probability, such as "4.1% expected rate of churned = yes"."""
        return f"{format_percent(risk)} expected rate of {self.label}"

    def format_risk_and_observations(self, risk: float | None, class_counts: Mapping[Value, int]) -> str:
        """Return text such as "21.0% expected rate of churned = yes, observed 9 of 32 (28.1%)"."""
        observations = f"observed {self.format_observations(class_counts)}"
        return f"{self.format_risk(risk)}, {observations if any(class_counts.values()) else 'no training rows'}"

    def format_rates(self, rates_by_heading: Mapping[str, float | None]) -> str:
        """Return the rates that are not None, such as "churned = yes: 4.1% training, 3.9% held out"."""
        rates = [f"{format_percent(rate)} {heading}" for heading, rate in rates_by_heading.items() if rate is not None]
        return f"{self.label}: {', '.join(rates)}"


def find_positive_class(target_name: str, evaluation: Evaluation) -> PositiveClass | None:
    """Return the positive class of the evaluated model, or None unless it has two classes."""
    if isinstance(evaluation, ClassEvaluation) and evaluation.has_two_classes and evaluation.positive is not None:
        return PositiveClass(target_name, evaluation.positive)
    return None
