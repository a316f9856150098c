"""A rule and its statistics.

These are plain dataclasses, because a model may have tens of thousands of them and they need no validation.
"""

from collections.abc import Collection
from dataclasses import dataclass
from math import sqrt

from rulewood.core.conditions import Condition
from rulewood.core.values import Value
from rulewood.model.rule_display import MANUAL_LABEL, format_rule_statement

# The standard normal quantile for a two-sided 95% confidence interval.
Z_95 = 1.959963984540054
# With more classes than this, `Statistics.class_counts` omits the classes that have no rows.
_MAX_LISTED_CLASSES = 100


class _SparseClassCounts(dict[Value, int]):
    """Row counts by class, in which an absent class has the count 0."""

    __slots__ = ()

    def __missing__(self, class_value: Value) -> int:
        return 0


@dataclass(slots=True)
class Statistics:
    """Statistics of the rows that fire a rule. One is None if there are no rows, or it does not apply to the target."""

    rows: int
    correct: int | None
    class_counts: dict[Value, int]
    """The rows by class. With more than 100 classes, those that have no rows are omitted."""
    coverage: float
    """The fraction of all rows that fire the rule."""
    precision: float | None
    """correct / rows."""
    interval: tuple[float, float] | None
    """The 95% Wilson interval of the precision. In regression, the normal 95% confidence interval of the mean."""
    lift: float | None
    """The precision, divided by the fraction of all rows whose class is the outcome."""
    pessimistic_error: float | None
    """C4.5's upper estimate of the error rate. It is computed only for training rows."""
    mean: float | None = None
    """In regression, the mean of the rows' targets."""
    spread: float | None = None
    """The standard deviation of the rows' targets."""
    error: float | None = None
    """The root mean squared error of the outcome on those rows."""
    weighted_rows: float | None = None
    """With a weight column, the rows' total weight. An average row has a weight of 1."""
    weighted_correct: float | None = None
    """With a weight column, the total weight of the correctly classified rows."""


@dataclass(slots=True)
class Rule:
    """A leaf of the tree or an override, as conditions and an outcome."""

    id: str
    """A hash of the conditions and any class. An unchanged rule has the same id in every version."""
    text: str
    conditions: tuple[Condition, ...]
    unknown_note: str | None
    """What `text` omits about missing values and unseen categories, such as "age may be missing"."""
    outcome: Value
    confidence: float | None
    """The probability of the outcome, or 1 if the rule is manual. None in regression."""
    empty: bool
    """True if no training row fires the rule, so that its outcome comes from its parent node."""
    node: int
    """The rule's leaf in the tree."""
    training: Statistics
    holdout: Statistics | None
    risk: float | None
    """The probability of the positive class, if there is one. In regression, the outcome."""
    action: str | None
    """The action of the band that contains the risk, unless an override or an edit fixes another."""
    override: bool
    """True if the rule was written manually. Overrides are evaluated first, and other rules do not count their rows."""
    manual: bool
    """True if the rule is an override, or a person set its outcome or its action."""

    def __str__(self) -> str:
        statement = format_rule_statement(self.text, self.action)
        notes = "; ".join(filter(None, [MANUAL_LABEL if self.manual else None, self.unknown_note]))
        return f"{statement}  [{notes}]" if notes else statement


def create_class_counts(classes: Collection[Value]) -> dict[Value, int]:
    """Return a value for `Statistics.class_counts` in which every class has the count 0."""
    return _SparseClassCounts() if len(classes) > _MAX_LISTED_CLASSES else dict.fromkeys(classes, 0)


def compute_wilson_interval(correct_count: int, row_count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval for the proportion `correct_count / row_count`."""
    center = correct_count + Z_95**2 / 2
    margin = Z_95 * sqrt(correct_count * (row_count - correct_count) / row_count + Z_95**2 / 4)
    denominator = row_count + Z_95**2
    lower_limit = (center - margin) / denominator if correct_count else 0.0
    upper_limit = (center + margin) / denominator if correct_count < row_count else 1.0
    return lower_limit, upper_limit
