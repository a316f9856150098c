"""The schema of a manual edit. It is separate from `editor`, so that the API can import it without numba."""

from pydantic import ConfigDict

from rulewood.core.schema import FrozenModel
from rulewood.core.values import Value


class Edit(FrozenModel):
    """A set of manual changes to a rule set, which are applied together."""

    model_config = ConfigDict(extra="forbid")

    outcomes: dict[str, Value] = {}  # noqa: RUF012
    """New outcomes, by rule id. In a model with bands, a value may also be an action."""
    thresholds: dict[int, Value] = {}  # noqa: RUF012
    """New split thresholds, by node."""
    collapse: tuple[int, ...] = ()
    """The nodes whose subtrees are each replaced by a single rule."""
    overrides: tuple[str, ...] | None = None
    """The complete new list of overrides, in order of precedence. By default, the overrides are unchanged."""
