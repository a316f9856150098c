"""Rank the conditions of a reason, and find the adverse ones, which a field's label may replace."""

from functools import cached_property

import numpy as np

from rulewood.core.array_types import FloatArray
from rulewood.core.tree import NO_INDEX
from rulewood.core.values import Value
from rulewood.inference.explained_record import ExplainedRecord
from rulewood.inference.outcomes import get_outcome
from rulewood.inference.regions import LOWEST_BIN_BIT, RecordSpace, Region
from rulewood.inference.rule_regions import is_outcome_forced
from rulewood.model.tree_model import TreeModel

# Importances are rounded to this many decimals, so that rounding errors do not break ties or change a sign.
_IMPORTANCE_DECIMALS = 9


class ReasonRanker:
    """Measures how each of a record's values moves its risk."""

    def __init__(self, model: TreeModel, space: RecordSpace, node_outcomes: list[Value]) -> None:
        self._model = model
        self._space = space
        self._node_outcomes = node_outcomes
        self._branch_fractions: list[float] = model.tree.branch_fractions.tolist()
        self._risks = model.extract_risks(model.probabilities)
        self._excess_risks_by_field: dict[int, dict[int, float]] = {}
        self._lower_band_flags_by_action: dict[str, list[Value]] = {}

    def compute_importances(self, record: ExplainedRecord, reason: Region) -> dict[int, float]:
        """Return, by field index, how far each value in `reason` moves the record's score towards its outcome.

        The score is the risk, or the probability of the decision if the model has no risk. It is compared with its mean
        over the field's training distribution, with the other fields unchanged. An override's conditions all get 0.
        """
        if "override" in record.result["rule"]:
            return dict.fromkeys(reason, 0.0)
        sign = 1 if self._risks is None or self._is_adverse_outcome(get_outcome(record.result)) else -1
        score = self._compute_mean_score(record, NO_INDEX)
        return {
            field_index: round(sign * (score - self._compute_mean_score(record, field_index)), _IMPORTANCE_DECIMALS)
            for field_index in reason
        }

    def find_mitigating_fields(
        self, record: ExplainedRecord, reason: Region, importances: dict[int, float]
    ) -> set[int]:
        """Return the fields of `reason` that do not count against a record with an adverse outcome.

        Such a condition only excludes a higher band, or has a negative importance. The second test is skipped if it
        would leave no reason, as for the one condition of a middle band whose risk is below the average.
        """
        if not self._is_adverse_outcome(get_outcome(record.result)):
            return set()
        limiting_fields = {index for index in reason if self._excludes_lower_band(record, reason, index)}
        adverse_fields = (
            {index for index in limiting_fields if importances[index] >= 0}
            or limiting_fields
            or {index for index in reason if importances[index] > 0}
        )
        return reason.keys() - adverse_fields

    def is_adverse(self, record: ExplainedRecord, field_index: int, mask: int) -> bool:
        """Return whether the outcome is adverse, and the value and its condition `mask` are on the field's risky side.

        The side is that of the whole tree and the adverse overrides, so a split against the trend is not adverse.
        """
        if record.is_unknown(field_index) or not self._is_adverse_outcome(get_outcome(record.result)):
            return False
        excess_risks = self._get_excess_risks(field_index)

        def sum_excess_risks(bin_bit: int) -> float:
            return sum(excess_risk for branch_mask, excess_risk in excess_risks.items() if branch_mask & bin_bit)

        is_override = "override" in record.result["rule"]
        raises_risk = sum_excess_risks(record.point[field_index]) > 0
        if record.schema.fields[field_index].kind == "category":
            return raises_risk or (is_override and not excess_risks)
        end_bits = (LOWEST_BIN_BIT, (self._space.full_masks[field_index] + 1) >> 1)
        override_end_bits = self._find_adverse_override_ends(field_index, sum(end_bits))
        safe_end_bits = [bit for bit in end_bits if sum_excess_risks(bit) <= 0 and not bit & override_end_bits]
        # If both ends of the range are risky, a label could be about either one.
        if not safe_end_bits or mask & min(safe_end_bits, key=sum_excess_risks):
            return False
        if override_end_bits and excess_risks and sum_excess_risks(override_end_bits) <= 0:
            return False  # The tree finds the middle of the range risky, and an override one of its ends.
        return raises_risk or (is_override and bool(mask & override_end_bits))

    def _find_adverse_override_ends(self, field_index: int, end_bits: int) -> int:
        """Return those of a field's two `end_bits` that an adverse override matches without matching the other."""
        matched_bits = {
            region.get(field_index, 0) & end_bits
            for node, region in self._space.override_regions.items()
            if self._is_adverse_outcome(self._node_outcomes[node])
        }
        return sum(matched_bits - {end_bits})

    def _excludes_lower_band(self, record: ExplainedRecord, reason: Region, field_index: int) -> bool:
        """Return whether `reason` admits an action of lower risk without one field. True in a model without bands."""
        actions = self._model.policy.band_actions
        if not actions:
            return True
        action = record.result["action"]
        if action not in self._lower_band_flags_by_action:
            lower_actions = actions[: actions.index(action)]
            self._lower_band_flags_by_action[action] = [outcome in lower_actions for outcome in self._node_outcomes]
        region = {index: mask for index, mask in reason.items() if index != field_index}
        return not is_outcome_forced(self._space, region, self._lower_band_flags_by_action[action], False)

    def _is_adverse_outcome(self, outcome: Value) -> bool:
        """Return whether `outcome` is an action above the lowest, the positive class, or a number above the mean."""
        policy = self._model.policy
        schema = self._model.schema
        if policy.band_actions:
            return outcome != policy.band_actions[0]
        if schema.is_regression:
            return bool(outcome > self._node_risks[0])
        return policy.positive_class is not None and outcome == schema.classes[policy.positive_class]

    def _compute_mean_score(self, record: ExplainedRecord, averaged_field: int) -> float:
        """Return the record's mean score if `averaged_field` follows every branch by its training weight."""
        space = self._space
        fractions = self._branch_fractions
        leaves = []
        weights = []
        stack = [(0, 1.0)]
        while stack:
            node, weight = stack.pop()
            field_index = space.split_fields[node]
            if field_index == NO_INDEX:
                leaves.append(node)
                weights.append(weight)
                continue
            if field_index == averaged_field:
                # Surrogate splits are numbered after the tree's nodes, and have no training weight.
                children = [child for child, _ in space.get_child_masks(node) if child < len(fractions)]
            else:
                children = [child for child, mask in space.get_child_masks(node) if mask & record.point[field_index]]
            stack += [(child, weight * fractions[child] if len(children) > 1 else weight) for child in children]
        if self._risks is not None:
            scores = self._risks[leaves]
        else:
            scores = self._model.probabilities[leaves][:, record.schema.classes.index(record.result["decision"])]
        return float(scores @ weights) / (sum(weights) or 1)

    def _get_excess_risks(self, field_index: int) -> dict[int, float]:
        """Return, by the mask of the branches on a field, the sum of their weights times their rise in mean risk."""
        if field_index not in self._excess_risks_by_field:
            excess_risks: dict[int, float] = {}
            for node in np.flatnonzero(self._model.tree.field == field_index).tolist():
                for child, mask in self._space.get_child_masks(node):
                    if child < len(self._node_weights):
                        excess_risk = self._node_weights[child] * (self._node_risks[child] - self._node_risks[node])
                        excess_risks[mask] = excess_risks.get(mask, 0) + float(excess_risk)
            self._excess_risks_by_field[field_index] = excess_risks
        return self._excess_risks_by_field[field_index]

    @cached_property
    def _node_weights(self) -> FloatArray:
        """The training weight of each node of the tree."""
        node_weights: FloatArray = self._model.tree.weights.sum(axis=1)
        return node_weights

    @cached_property
    def _node_risks(self) -> FloatArray:
        """The weighted mean risk of the leaves under each node of the tree. This requires a model that has a risk."""
        tree = self._model.tree
        assert self._risks is not None
        leaf_weights = np.where(tree.field == NO_INDEX, self._node_weights, 0)
        risk_sums = tree.sum_subtrees(leaf_weights * self._risks[: len(leaf_weights)])
        return risk_sums / np.where(self._node_weights > 0, self._node_weights, 1)
