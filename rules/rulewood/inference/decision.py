"""The schema of a decision, as the Python API and the HTTP API return it."""

from typing import Annotated, Literal

from pydantic import Field

from rulewood.core.schema import FrozenModel
from rulewood.core.values import Value


class Support(FrozenModel):
    """The number of training rows that fire a rule."""

    rows: int
    correct: int | None
    """The number of those rows whose class is the rule's outcome. Null in regression."""


class FiredRule(FrozenModel):
    """The rule that a record matched."""

    id: str
    text: str
    training: Support
    override: bool = False
    """Present and true if the rule is an override. The path then consists of the override's conditions."""
    manual: bool = False
    """Present and true if the rule is an override, or a person set its outcome or its action."""


class BlendedRule(FiredRule):
    """A rule that contributed to a blended decision."""

    outcome: Value
    weight: float
    """The fraction of the record that reached this rule. The weights of a decision sum to 1."""


class Test(FrozenModel):
    """A condition on one field, together with the record's value for that field."""

    field: str
    value: Value | None
    test: str
    """The condition, as text."""


class Step(Test):
    """One split on the path from the root to the rule."""

    unknown: bool = False
    """Present and true if the value was missing or an unseen category, so that it did not select the branch."""
    stand_in: Test | None = None
    """With missing="surrogate": the surrogate split on another field that selected the branch instead."""


class Note(FrozenModel):
    """A warning about a value that is missing, unseen or far outside the training range, and that a rule tested."""

    field: str
    kind: Literal["missing", "unseen", "out_of_range"]
    message: str


class Decision(FrozenModel):
    """The prediction for one record, with the rule and the path that produced it."""

    decision: Value
    confidence: float | None
    """The probability of the predicted class, or 1 if the rule is manual. Null in regression."""
    probabilities: dict[Value, float]
    spread: float | None = None
    """Only in regression: the standard deviation of the target among the rule's training rows."""
    interval: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    """Only in regression: the lower and the upper bound of a 95% prediction interval for the record's target."""
    risk: float | None = None
    """Only with two classes or with bands: the probability of the positive class, or the predicted number."""
    action: str | None = None
    """Only for a model with bands: the action of the band that contains `risk`, or one that an edit fixes."""
    rule: FiredRule
    path: list[Step]
    """The splits in the order in which they were applied."""
    notes: list[Note]
    blended: list[BlendedRule] | None = None
    """Only for a model trained with missing="blend": every rule that contributed, by descending weight."""
