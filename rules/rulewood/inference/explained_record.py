"""A record that is being explained, and the wording of its values and conditions."""

from typing import Any, NamedTuple

from rulewood.core.conditions import quote_if_needed
from rulewood.core.encoded_conditions import EncodedCondition
from rulewood.core.record_routing import EncodedValues
from rulewood.core.schema import Schema
from rulewood.core.values import MAX_EXACT_INTEGER, Value, format_value, is_blank
from rulewood.inference.engine import Engine, JsonObject, is_unseen_category
from rulewood.inference.regions import RecordSpace, Region

_MAX_QUOTED_LENGTH = 200


class ExplainedRecord(NamedTuple):
    """A record with its decision.

    Attributes:
        raw_values: The values as they were sent, by field name.
        point: The bin of each of the record's values.
        result: The decision, in the shape of `Decision`.
    """

    schema: Schema
    raw_values: JsonObject
    encoded_values: EncodedValues
    point: Region
    result: JsonObject

    @classmethod
    def from_record(cls, engine: Engine, space: RecordSpace, record: Any) -> ExplainedRecord:
        """Read and decide `record`, or raise RecordError if the engine refuses it."""
        raw_values, encoded_values = engine.record_reader.read(record)
        result = engine.decide_encoded(raw_values, encoded_values)
        return cls(engine.schema, raw_values, encoded_values, space.build_point(encoded_values), result)

    def get_value(self, field_index: int) -> Value | None:
        """Return a known value decoded, an unknown value as it was sent, and None for an absent or blank one."""
        field = self.schema.fields[field_index]
        encoded_value = self.encoded_values[field_index]
        if encoded_value is not None:
            return field.decode_value(encoded_value)
        raw_value = self.raw_values.get(field.name)
        if is_blank(raw_value):
            return None
        if isinstance(raw_value, str | float) or (isinstance(raw_value, int) and abs(raw_value) <= MAX_EXACT_INTEGER):
            return raw_value
        return format_value(raw_value)

    def is_unknown(self, field_index: int) -> bool:
        """Return whether the fired rule took the value as unknown, as the tree takes a category of overrides only."""
        encoded_value = self.encoded_values[field_index]
        if encoded_value is None:
            return True
        field = self.schema.fields[field_index]
        return bool(field.named) and encoded_value >= len(field.categories) and "override" not in self.result["rule"]

    def is_unseen(self, field_index: int) -> bool:
        """Return whether an unknown value is a category that training did not see, rather than a missing value."""
        field = self.schema.fields[field_index]
        return is_unseen_category(field, self.raw_values.get(field.name))

    def format_unknown_value(self, field_index: int) -> str:
        """Return the statement that an unknown value is missing or unseen, with the value that was sent."""
        name = quote_if_needed(self.schema.fields[field_index].name)
        value = self.get_value(field_index)
        if value is None:
            return f"{name} is missing"
        value_text = format_value(value)
        if len(value_text) > _MAX_QUOTED_LENGTH:
            value_text = value_text[:_MAX_QUOTED_LENGTH] + "..."
        state = "unseen in training" if self.is_unseen(field_index) else "missing"
        return f"{name} is {state} (sent as {quote_if_needed(value_text)})"

    def format_condition(self, condition: EncodedCondition) -> str:
        """Return the text of a condition, such that it is literally true or false of the record's value."""
        # Learnt rules write `<= 0` as `= 0` and `> 0` as `!= 0` for an indicator, which is wrong for a negative value.
        is_negative = (self.encoded_values[condition.field_index] or 0) < 0
        return condition.to_condition(self.schema, False, notation="range" if is_negative else None).text
