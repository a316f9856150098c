"""Collect a version's decisions, risks and actions for many rows.

`decode_predictions` is the one place that derives them from encoded scores. `decode_scores` and `predict_table` adapt
its input. `predict_records` gathers the same values from single decisions, and so does not import numba.
"""

from collections.abc import Iterable

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.errors import RecordError
from rulewood.data.table import Table
from rulewood.evaluation.paired_comparison import VersionPredictions
from rulewood.inference.engine import Engine, JsonObject
from rulewood.model.tree_model import TreeModel
lazy from rulewood.inference.batch_prediction import BatchScores, find_rule_nodes, predict_encoded


def decode_predictions(
    tree_model: TreeModel,
    outcomes: np.ndarray,
    risks: FloatArray | None,
    rule_nodes: IntArray | None,
    decided_mask: BoolArray,
) -> VersionPredictions:
    """Return the decoded decisions and, if the model has bands, the actions. Every array has shape (row_count,).

    Args:
        tree_model: The model that scored the rows.
        outcomes: Class indices, or predicted numbers in regression.
        risks: Each row's risk, or None if the model defines none.
        rule_nodes: The node of each row's rule, because an override may set its own action. It may be None if the
            model has no bands.
        decided_mask: False for the rows that could not be decided. Their other values are meaningless.
    """
    decisions = tree_model.decode_outcomes(outcomes).astype(object, copy=False)
    actions = None
    if tree_model.policy.band_actions and risks is not None:
        assert rule_nodes is not None
        actions = _compute_actions(tree_model, rule_nodes, risks)
    return VersionPredictions(decisions, risks, actions, decided_mask)


def _compute_actions(tree_model: TreeModel, rule_nodes: IntArray, risks: FloatArray) -> np.ndarray:
    """Return each row's action. Without blending, the rows of a rule share a risk, so `get_action` runs once a rule."""
    _, first_rows, rule_indices = np.unique(rule_nodes, return_index=True, return_inverse=True)

    def get_actions(rows: IntArray) -> np.ndarray:
        actions = map(tree_model.get_action, rule_nodes[rows].tolist(), risks[rows].tolist(), strict=True)
        return np.fromiter(actions, object, len(rows))

    actions: np.ndarray = get_actions(first_rows)[rule_indices]
    blended_rows = np.flatnonzero(risks != risks[first_rows][rule_indices])
    actions[blended_rows] = get_actions(blended_rows)
    return actions


def decode_scores(tree_model: TreeModel, scores: BatchScores) -> VersionPredictions:
    """Return the predictions for a batch that `score_columns` has scored."""
    decided_mask = np.ones(len(scores.leaves), bool)
    decided_mask[list(scores.errors_by_row)] = False
    risks = tree_model.extract_risks(scores.probabilities)
    return decode_predictions(tree_model, scores.outcomes, risks, scores.leaves, decided_mask)


def predict_table(tree_model: TreeModel, table: Table) -> VersionPredictions:
    """Return the predictions for the rows of `table`, which may be encoded with another schema than the model's."""
    values = table.recode_values(tree_model.schema)
    outcomes, risks, decided_mask = predict_encoded(tree_model, values)
    rule_nodes = find_rule_nodes(tree_model, values) if tree_model.policy.band_actions else None
    return decode_predictions(tree_model, outcomes, risks, rule_nodes, decided_mask)


def predict_records(engine: Engine, records: Iterable[JsonObject]) -> VersionPredictions:
    """Return the predictions for JSON records, which are decided one at a time, exactly as in serving.

    The risks are the probabilities of the positive class, and are None if the model has no positive class.
    """
    policy = engine.tree_model.policy
    positive_class = None if policy.positive_class is None else engine.schema.classes[policy.positive_class]
    decisions = []
    risks = []
    actions = []
    for record in records:
        try:
            result, _ = engine.decide(record)
        except RecordError:
            result = {"decision": None, "probabilities": {}}
        decisions.append(result["decision"])
        risks.append(result["probabilities"].get(positive_class, 0))
        actions.append(result.get("action"))
    return VersionPredictions(
        np.array(decisions, object),
        None if positive_class is None else np.array(risks, np.float64),
        np.array(actions, object) if policy.band_actions else None,
        np.array([decision is not None for decision in decisions], bool),
    )
