"""The outcome that an explanation is about: the action if the model has bands, and otherwise the decision."""

from rulewood.core.values import Value
from rulewood.inference.engine import JsonObject
from rulewood.model.tree_model import TreeModel


def get_outcome(result: JsonObject) -> Value:
    """Return the outcome of a dict in the shape of `Decision` or `Alternative`."""
    outcome: Value = result["action" if "action" in result else "decision"]
    return outcome


def compute_node_outcomes(model: TreeModel) -> list[Value]:
    """Return the outcome of each node. Only those of leaves and overrides are meaningful."""
    if model.policy.band_actions:
        return [action or "" for action in model.node_actions]
    decisions: list[Value] = model.decode_outcomes(model.outcomes).tolist()
    return decisions
