"""The weighted vote of exported Python modules with `missing="blend"`: the inference engine's vote without NumPy.

This source is copied into each such module. It must run on Python 3.11 with only the standard library, and each import
must be on one line.
"""

from typing import Any, NamedTuple

from rulewood.core.record_routing import NodeSplits, compute_leaf_weights, mask_override_categories, mix_intervals


class WeightedVoter(NamedTuple):
    """Decides a record by sending each unknown value down every branch, weighted by its fraction of training rows."""

    rules: dict[str, dict[str, Any]]
    """The outputs of each rule, by rule id."""
    splits: NodeSplits
    """A field index in these is an index into the record that `compute_vote` receives."""
    branch_fractions: list[float]
    """By node: the fraction of its parent's training weight."""
    leaves: dict[int, tuple[str, list[float]]]
    """By node: the rule id and the class probabilities. In regression, the list holds only the outcome."""
    training_category_counts: dict[int, int]
    """By field index, for the fields that have categories that only overrides name."""
    classes: list[Any]
    """Empty in regression."""
    regrets: list[list[float]]
    """Indexed by decision and then by actual class. Empty if all errors have the same cost."""
    positive_index: int
    bands: list[tuple[float, str]]
    """The minimum risk and the action of each band, in ascending order."""
    tolerance: float

    def compute_vote(self, values: dict[str, Any]) -> dict[str, Any]:
        """Return the outputs for encoded `values`, with the id of the rule that contributed most to the decision."""
        encoded_values = mask_override_categories(list(values.values()), self.training_category_counts)
        leaf_weights = compute_leaf_weights(self.splits, self.branch_fractions, encoded_values)
        rule_outputs = []
        votes = []
        for leaf, weight in leaf_weights.items():
            rule_id, probabilities = self.leaves[leaf]
            rule_outputs.append(self.rules[rule_id])
            votes.append([weight * probability for probability in probabilities])
        totals = [sum(class_votes) for class_votes in zip(*votes, strict=True)]

        if self.classes:
            class_index = self._choose_class(totals)
            decision = self.classes[class_index]
            # A vote is at most 1, so the bonus ranks the rules whose outcome is the decision first.
            scores = [
                vote[class_index] + (1 if outputs["decision"] == decision else 0)
                for outputs, vote in zip(rule_outputs, votes, strict=True)
            ]
            top_rule_outputs = rule_outputs[scores.index(max(scores))]
            result = top_rule_outputs | {"decision": decision, "confidence": totals[class_index]}
        else:
            result = rule_outputs[0] | {"decision": totals[0]}
            if len(rule_outputs) > 1:
                predictions = [(rule["decision"], rule["interval_low"], rule["interval_high"]) for rule in rule_outputs]
                low, high = mix_intervals(list(leaf_weights.values()), predictions)
                result |= {"interval_low": low, "interval_high": high}
        if "risk" in result:
            result["risk"] = totals[self.positive_index]
        if self.bands:
            result["action"] = self._choose_action(result["risk"])
        return result

    def _choose_class(self, probabilities: list[float]) -> int:
        """Return the index of the class with the lowest expected cost. Ties go to the most probable, then the first."""
        if self.regrets:
            costs = [sum(map(float.__mul__, probabilities, regrets)) for regrets in self.regrets]
        else:
            costs = [0.0] * len(probabilities)
        max_tied_cost = min(costs) + self.tolerance
        tied_indices = [index for index, cost in enumerate(costs) if cost <= max_tied_cost]
        min_tied_probability = max(probabilities[index] for index in tied_indices) - self.tolerance
        return next(index for index in tied_indices if probabilities[index] >= min_tied_probability)

    def _choose_action(self, risk: float) -> str:
        for min_risk, action in reversed(self.bands):
            if min_risk <= risk:
                return action
        return self.bands[0][1]
