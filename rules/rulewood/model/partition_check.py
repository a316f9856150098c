"""A check, from their conditions alone, that rules partition the input space: they leave no gap and do not overlap.

The thresholds and categories divide each field into segments, with one more for unknown values, and so divide the input
space into cells. Each field's segments get random sizes that sum to 1, modulo a large prime. If every cell is in
exactly one rule, the volumes of the rules sum to 1. Otherwise, they do so with a probability below 1e-15, by the
Schwartz-Zippel lemma. This takes linear time in the number of rules, whereas comparing pairs would take quadratic time.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import prod
from random import Random

from rulewood.core.conditions import Condition
from rulewood.core.errors import RulewoodError
from rulewood.core.schema import Field, Schema
from rulewood.model.rule import Rule

_PRIME = 2**61 - 1


def check_partition(rules: Sequence[Rule], schema: Schema, rejects_unknown: bool = False) -> None:
    """Raise RulewoodError unless every record fires exactly one learnt rule. Overrides are ignored.

    If `rejects_unknown` is set, only records without unknown values are considered.
    """
    rng = Random(0)
    measures = {field.name: _FieldMeasure(field, rng, rejects_unknown) for field in schema.fields}
    size_by_object_id: dict[int, int] = {}  # Rules share their condition objects.
    total_volume = 0
    for rule in rules:
        if rule.override:
            continue
        if len({condition.field for condition in rule.conditions}) < len(rule.conditions):
            raise RulewoodError(f"Rule {rule.id} has two conditions on one field.")
        volume = 1
        for condition in rule.conditions:
            if id(condition) not in size_by_object_id:
                surrogate_volume = prod(
                    measures[surrogate.field].compute_size(surrogate) for surrogate in condition.stand_ins
                )
                size_by_object_id[id(condition)] = measures[condition.field].compute_size(condition, surrogate_volume)
            volume = volume * size_by_object_id[id(condition)] % _PRIME
        total_volume += volume
    if total_volume % _PRIME != 1:
        raise RulewoodError("The rules leave a gap or overlap: some record would fire no rule, or more than one.")


class _FieldMeasure:
    """A random measure on one field's values, whose total over known and unknown values is 1."""

    def __init__(self, field: Field, rng: Random, rejects_unknown: bool) -> None:
        self._field = field
        # By category code, the size of that category. By threshold, the size of all values up to it.
        self._sizes: defaultdict[float | None, int] = defaultdict(lambda: rng.randrange(_PRIME))
        self._known_size = sum(self._sizes[code] for code in range(len(field.categories))) or rng.randrange(_PRIME)
        if rejects_unknown:
            if field.categories:
                self._sizes[0] += 1 - self._known_size
            self._known_size = 1

    def compute_size(self, condition: Condition, surrogate_volume: int = 1) -> int:
        """Return the size of the values that pass. `surrogate_volume` scales the size of unknown values."""
        encode_value = self._field.encode_value
        unknown_size = (1 - self._known_size) * surrogate_volume if condition.takes_unknown else 0
        if condition.values is not None:
            return unknown_size + sum(self._sizes[encode_value(value)] for value in set(condition.values))
        lower_bound = encode_value(condition.above)
        upper_bound = encode_value(condition.at_most)
        if lower_bound is not None and upper_bound is not None and lower_bound >= upper_bound:
            return unknown_size
        size_to_upper = self._known_size if upper_bound is None else self._sizes[upper_bound]
        size_to_lower = 0 if lower_bound is None else self._sizes[lower_bound]
        return unknown_size + size_to_upper - size_to_lower
