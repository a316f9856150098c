"""Explain a decision with a minimal sufficient reason, counterfactuals and the effect of unknown values.

An outcome here is the action if the model has bands, and otherwise the decision.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from rulewood.core.errors import RecordError
from rulewood.core.values import Value
from rulewood.inference.alternatives import AlternativeFinder
from rulewood.inference.engine import Engine, JsonObject
from rulewood.inference.explained_record import ExplainedRecord
from rulewood.inference.outcomes import compute_node_outcomes, get_outcome
from rulewood.inference.reason_ranking import ReasonRanker
from rulewood.inference.reasons import find_reason, format_reason
from rulewood.inference.regions import UNKNOWN_BIT, RecordSpace
from rulewood.inference.rule_regions import iterate_leaf_regions
from rulewood.model.decision_policy import list_actions

# With blending, each value that is tried for an unknown field takes a vote of many leaves. If the value count times the
# leaf count exceeds this, the outcomes of the rules are reported instead of those of the votes.
_MAX_BLENDED_VOTES = 2_000


class Explainer:
    """Explains the decisions of an engine."""

    def __init__(self, engine: Engine) -> None:
        model = engine.tree_model
        self._engine = engine
        self._space = RecordSpace(model)
        self._node_outcomes = compute_node_outcomes(model)
        self._ranker = ReasonRanker(model, self._space, self._node_outcomes)
        self._actions = list_actions(model.options)
        self._used_fields = frozenset(model.used_field_indices)

    def explain(self, record: Any, fixed: Collection[str] = (), labels: Mapping[str, str] | None = None) -> JsonObject:
        """Return a dict in the shape of `Explanation`.

        Args:
            fixed: The names of the fields that no alternative may change.
            labels: By field name, the wording of the values that raise the risk.
        """
        explained_record = ExplainedRecord.from_record(self._engine, self._space, record)
        finder = AlternativeFinder(self._engine, self._space, self._node_outcomes, explained_record, fixed)
        unknown_fields = [index for index, value in enumerate(explained_record.encoded_values) if value is None]
        return explained_record.result | {
            "reason": list(self._iterate_reasons(explained_record, labels or {})),
            "alternatives": finder.find_alternatives(),
            "missing": [self._describe_unknown_field(explained_record, index) for index in unknown_fields],
        }

    def _iterate_reasons(self, record: ExplainedRecord, labels: Mapping[str, str]) -> Iterator[JsonObject]:
        """Yield dicts in the shape of `Reason`, the most important first."""
        reason = find_reason(self._space, self._node_outcomes, record)
        importances = self._ranker.compute_importances(record, reason)
        mitigating_fields = self._ranker.find_mitigating_fields(record, reason, importances)
        for field_index in sorted(reason, key=lambda index: (index in mitigating_fields, -importances[index])):
            name = record.schema.fields[field_index].name
            mask = reason[field_index]
            condition: JsonObject = {"field": name, "test": format_reason(self._space, record, field_index, mask)}
            label = labels.get(name)
            if field_index in mitigating_fields:
                condition["mitigating"] = True
            elif label and importances[field_index] >= 0 and self._ranker.is_adverse(record, field_index, mask):
                condition["label"] = label
            yield condition

    def _describe_unknown_field(self, record: ExplainedRecord, field_index: int) -> JsonObject:
        """Return a dict in the shape of `Gap`."""
        outcomes = self._find_possible_outcomes(record, field_index) if field_index in self._used_fields else set()
        outcomes.discard(get_outcome(record.result))
        return {
            "field": record.schema.fields[field_index].name,
            "value": record.get_value(field_index),
            "unseen": record.is_unseen(field_index),
            "matters": bool(outcomes),
            "could_give": [action for action in self._actions if action in outcomes] or sorted(outcomes),
        }

    def _find_possible_outcomes(self, record: ExplainedRecord, field_index: int) -> set[Value]:
        """Return the outcomes that the engine gives the record for the known values of one field."""
        space = self._space
        region = record.point | {field_index: space.full_masks[field_index] & ~UNKNOWN_BIT}
        rule_regions = list(iterate_leaf_regions(space, region))
        for node, override_region in space.override_regions.items():
            if (intersection := space.intersect_regions(region, override_region)) is not None:
                rule_regions.append((node, intersection))
        rule_outcomes = {self._node_outcomes[node] for node, _ in rule_regions}
        if rule_outcomes == {get_outcome(record.result)}:
            return rule_outcomes
        values = space.list_representative_values(field_index, [part[field_index] for _, part in rule_regions])
        if space.uses_blending and len(values) * len(rule_regions) > _MAX_BLENDED_VOTES:
            return rule_outcomes
        outcomes = set()
        encoded_values = record.encoded_values.copy()
        for value in values:
            encoded_values[field_index] = value
            with suppress(RecordError):
                outcomes.add(get_outcome(self._engine.decide_encoded(record.raw_values, encoded_values)))
        return outcomes
