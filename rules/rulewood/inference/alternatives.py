"""Choose the alternatives of an explanation, and verify each one by deciding the changed record."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice

from rulewood.core.errors import RecordError
from rulewood.core.values import Value
from rulewood.inference.counterfactuals import CounterfactualSearch, FieldChanges
from rulewood.inference.engine import Engine, JsonObject
from rulewood.inference.explained_record import ExplainedRecord
from rulewood.inference.outcomes import get_outcome
from rulewood.inference.regions import UNKNOWN_BIT, RecordSpace, Region
from rulewood.inference.rule_regions import compute_path_region, iterate_leaf_regions
from rulewood.model.decision_policy import list_actions

MAX_ALTERNATIVES = 3
# With blending, a candidate that keeps unknown values takes a vote of many leaves. After this many leaves have voted,
# only candidates that reach a single leaf are tried.
_MAX_VOTING_LEAVES = 5_000

# The changes to a record, and the changed record.
type _Counterfactual = tuple[FieldChanges, ExplainedRecord]


class AlternativeFinder:
    """Finds the alternatives of one record, without changing the fields named in `immutable_fields`."""

    def __init__(
        self,
        engine: Engine,
        space: RecordSpace,
        node_outcomes: list[Value],
        record: ExplainedRecord,
        immutable_fields: Collection[str],
    ) -> None:
        self._engine = engine
        self._space = space
        self._node_outcomes = node_outcomes
        self._record = record
        self._immutable_fields = immutable_fields
        self._voting_leaf_count = 0

    def find_alternatives(self) -> list[JsonObject]:
        """Return up to MAX_ALTERNATIVES dicts in the shape of `Alternative`, nearest first.

        They include the nearest change of all. With bands, they also include the nearest change to an action of lower
        risk, and the nearest change to the action of lowest risk.
        """
        outcome = get_outcome(self._record.result)
        nearest = list(islice(self._iterate_nearest(lambda other: other != outcome), MAX_ALTERNATIVES))
        required = nearest[:1]
        actions: list[Value] = [*list_actions(self._engine.tree_model.options)]
        lower_actions = actions[: actions.index(outcome)] if actions and nearest else []
        for target_actions in (lower_actions, lower_actions[:1]):
            if target_actions and get_outcome(required[-1][1].result) not in target_actions:
                required += islice(self._iterate_nearest(target_actions.__contains__), 1)
        chosen = required + [counterfactual for counterfactual in nearest if counterfactual not in required]
        ordered = sorted(chosen[:MAX_ALTERNATIVES], key=_measure_changes)
        return [self._describe_alternative(changes, changed_record) for changes, changed_record in ordered]

    def _iterate_nearest(self, is_target: Callable[[Value], bool]) -> Iterator[_Counterfactual]:
        """Yield the counterfactuals that the engine gives a target outcome, nearest first.

        A later one changes at most one field more than the first, and never all the fields of an earlier one.
        """
        record = self._record
        search = CounterfactualSearch(
            self._space,
            record.schema.fields,
            self._node_outcomes,
            is_target,
            record.encoded_values,
            record.point,
            self._immutable_fields,
        )
        yielded_field_sets: list[set[int]] = []
        tried_changes = set()
        for changes in search.iterate_nearest():
            if yielded_field_sets and len(changes) > len(yielded_field_sets[0]) + 1:
                return
            change_set = frozenset(changes.items())
            if change_set in tried_changes or any(field_set <= changes.keys() for field_set in yielded_field_sets):
                continue
            tried_changes.add(change_set)
            if self._voting_leaf_count > _MAX_VOTING_LEAVES and self._reaches_many_leaves(search.move_point(changes)):
                continue
            try:
                changed_record = self._decide_changed_record(changes)
            except RecordError:
                continue
            self._voting_leaf_count += len(changed_record.result.get("blended", ()))
            if is_target(get_outcome(changed_record.result)):  # With blending, other leaves can outvote the target.
                yielded_field_sets.append(set(changes))
                yield changes, changed_record

    def _reaches_many_leaves(self, point: Region) -> bool:
        return any(islice(iterate_leaf_regions(self._space, point), 1, None))

    def _decide_changed_record(self, changes: FieldChanges) -> ExplainedRecord:
        """Decide the record as a caller would send it after `changes`, or raise RecordError."""
        schema = self._record.schema
        new_values = {
            schema.fields[field_index].name: schema.fields[field_index].decode_value(change.new_value)
            for field_index, change in changes.items()
        }
        return ExplainedRecord.from_record(self._engine, self._space, self._record.raw_values | new_values)

    def _describe_alternative(self, changes: FieldChanges, changed_record: ExplainedRecord) -> JsonObject:
        """Return a dict in the shape of `Alternative`."""
        space = self._space
        point = changed_record.point
        region = compute_path_region(space, point, point.keys() - changes.keys())
        descriptions = []
        for field_index in changes:
            # With blending, the vote may not test a changed field at all.
            mask = region.get(field_index, space.full_masks[field_index]) & ~UNKNOWN_BIT
            condition = space.build_encoded_condition(field_index, mask, point[field_index])
            description = {
                "field": self._record.schema.fields[field_index].name,
                "value": self._record.get_value(field_index),
                "to": changed_record.get_value(field_index),
                "test": self._record.format_condition(condition),
            }
            descriptions.append(description)
        result = changed_record.result
        outcomes = {key: result[key] for key in ("decision", "action") if key in result}
        return outcomes | {"rule_id": result["rule"]["id"], "changes": descriptions}


def _measure_changes(counterfactual: _Counterfactual) -> tuple[int, float]:
    """Return the number of changed fields and their total distance."""
    changes, _ = counterfactual
    return len(changes), sum(change.distance for change in changes.values())
