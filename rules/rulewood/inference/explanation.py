"""The schema of an explanation, as the Python API and the HTTP API return it."""

from rulewood.core.schema import FrozenModel
from rulewood.core.values import Value
from rulewood.inference.decision import Decision


class Reason(FrozenModel):
    """One condition of a minimal sufficient set."""

    field: str
    test: str
    """The condition, as text. For an unknown value, it says that the value is missing or unseen, and what was sent."""
    label: str | None = None
    """The field's label. Present only if the record's value is on the side of the field that raises the risk."""
    mitigating: bool = False
    """Present and true if the outcome is adverse, and the condition does not count against the record."""


class Change(FrozenModel):
    """A change to one field of a record."""

    field: str
    value: Value | None
    """The record's value, even if it is an unseen category. Null if it is absent, null or blank."""
    to: Value
    """The nearest value that satisfies the condition `test`."""
    test: str


class Alternative(FrozenModel):
    """A counterfactual: a set of changes that gives a different decision, or with bands a different action."""

    decision: Value
    action: str | None = None
    """Only for a model with bands: the action of the changed record."""
    rule_id: str
    changes: list[Change]


class Gap(FrozenModel):
    """A field whose value was missing or an unseen category."""

    field: str
    value: Value | None
    """The value that was sent. Null if it is absent, null or blank."""
    unseen: bool
    """True if the value is a category that training did not see, and false if it is missing."""
    matters: bool
    """True if a known value could have changed the decision or action, with all other fields unchanged."""
    could_give: list[Value]
    """The other decisions, or with bands the other actions, that a known value could have produced."""


class Explanation(Decision):
    """A decision with a sufficient reason, counterfactuals and the effect of unknown values.

    With bands, all three are about `action` instead of `decision`.
    """

    reason: list[Reason]
    """A minimal set of conditions that the record meets and that force the outcome, the most important first."""
    alternatives: list[Alternative]
    """The nearest changes that give a different outcome, ordered by number of changed fields and then by distance."""
    missing: list[Gap]
