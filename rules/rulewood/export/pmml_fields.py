"""PMML input fields: their declarations, and the derived fields that parse them."""

import re
import sys
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from itertools import chain, count

from rulewood.core.conditions import Bound, quote_if_needed
from rulewood.core.schema import Field
from rulewood.core.values import MAX_EXACT_INTEGER, Value, format_value
from rulewood.export.field_parsing import (
    CATEGORY_MISSING_TOKENS,
    DATETIME_PARTS_PATTERN,
    DATETIME_PATTERN,
    NUMBER_PATTERN,
    get_value_type,
    list_match_keys,
    list_missing_tokens,
    list_text_codes,
)
from rulewood.export.formats import ExportError
from rulewood.export.syntax import render_cdata, render_element, reserve_unique_name

# The days from 1 March of the year 0 to 1 January 1970, plus one because the day of the month starts at 1.
_DAYS_BEFORE_1970 = 719_469
_DATE_PARTS_PATTERN = "^(....)-(..)-(..).*$"
_TRIM_PATTERN = r"(?s)^\s*(.*?)\s*$"


class PmmlInput:
    """The PMML elements for one input field.

    Attributes:
        name: The field that predicates test, which is the input itself or a field derived from it.
        data_field: The DataField element.
        mining_field: The MiningField element.
        derived_fields: The DerivedField elements, in dependency order.
        category_keys: The values of the field `name` that match each category, by code.
        invalid_predicate: A predicate that is true for an unparsable value, or an empty string if none is needed.
        missing_predicate: A predicate that is true for a missing value or a missing-value token, if it was requested.
    """

    def __init__(self, field: Field, reserved_names: set[str], needs_missing_predicate: bool) -> None:
        """Build the elements, and add the names of the derived fields to `reserved_names`."""
        _check_code_precision(field)
        self.field = field
        self.name = field.name
        self.derived_fields: list[str] = []
        self.invalid_predicate = ""
        self._reserved_names = reserved_names

        value_type = get_value_type(field)
        self.category_keys: Sequence[Sequence[Value]]
        if value_type == "code":
            self.category_keys = [[category] for category in field.all_categories]
        else:
            self.category_keys = list_match_keys(field)
        is_numeric = value_type in ("number", "code") and not list_text_codes(field)
        self.data_field = _render_data_field(field, is_numeric)
        treatment = "asMissing" if value_type == "code" else None
        self.mining_field = render_element("MiningField", name=field.name, invalidValueTreatment=treatment)
        self.missing_predicate = ""
        if needs_missing_predicate:
            self._derive_missing_predicate(is_numeric)
        is_exact_text = value_type == "text" and field.exact
        if not is_numeric and not is_exact_text:
            self._derive_parsed_value()

    def encode_bound(self, bound: Bound) -> Value | None:
        """Convert a bound to the unit of the tested field: yyyymmdd for dates, microseconds for timestamps."""
        if self.field.kind == "timestamp":
            return self.field.encode_value(bound)
        if self.field.kind == "date":
            return int(str(bound).replace("-", ""))
        return bound

    def _derive_field(self, suffix: str, data_type: str, expression: str, source: str | None = None) -> str:
        """Add a derived field, make it the field that predicates test, and return a reference to it.

        The field is missing if the reference `source` is. JPMML raises an error for a missing argument of a function.
        """
        if source:
            expression = _render_call("if", _render_call("isNotMissing", source), expression)
        self.name = reserve_unique_name(f"{self.field.name} {suffix}", self._reserved_names)
        optype = "categorical" if data_type == "string" else "continuous"
        element = render_element("DerivedField", expression, name=self.name, optype=optype, dataType=data_type)
        self.derived_fields.append(element)
        return _render_reference(self.name)

    def _derive_missing_predicate(self, is_numeric: bool) -> None:
        predicates = [render_simple_predicate(self.field.name, "isMissing")]
        if not is_numeric:  # A numeric field declares its missing-value tokens.
            raw = _render_reference(self.field.name)
            is_token = _render_is_in(_render_replace(raw, _TRIM_PATTERN, "$1"), CATEGORY_MISSING_TOKENS)
            presence = _render_call("if", is_token, _render_constant("missing"), _render_constant("present"))
            self._derive_field("presence", "string", presence, raw)
            predicates.append(render_simple_predicate(self.name, "equal", "missing"))
            self.name = self.field.name
        self.missing_predicate = render_compound_predicate("or", predicates)

    def _derive_parsed_value(self) -> None:
        value_type = get_value_type(self.field)
        raw = _render_reference(self.field.name)
        text = self._derive_field("trimmed", "string", _render_replace(raw, _TRIM_PATTERN, "$1"), raw)
        if value_type == "code":
            self._derive_code(text)
            return
        key = self._derive_field("key", "string", _render_call("lowercase", text), text)
        if value_type == "boolean":
            key_name = self.name
            self._derive_state(key, _render_is_in(key, chain.from_iterable(self.category_keys)))
            self.name = key_name
        elif value_type != "text":
            state = self._derive_state(key, _render_call("matches", text, _render_constant(DATETIME_PATTERN)))
            is_valid = _render_call("equal", state, _render_constant("sound"))
            valid_text = self._derive_field("time", "string", _render_call("if", is_valid, text))
            if value_type == "date":
                digits = _render_replace(valid_text, _DATE_PARTS_PATTERN, "$1$2$3")
                self._derive_field("yyyymmdd", "double", digits, valid_text)
            else:
                self._derive_microseconds(valid_text)

    def _derive_state(self, key: str, is_valid: str) -> str:
        """Derive whether the value is missing, valid ("sound") or invalid ("unreadable"), and return a reference."""
        missing = _render_constant("missing")
        state = _render_call("if", is_valid, _render_constant("sound"), _render_constant("unreadable"))
        state = _render_call("if", _render_is_in(key, list_missing_tokens(self.field)), missing, state)
        state = _render_call("if", _render_call("isNotMissing", key), state, missing)
        reference = self._derive_field("state", "string", state)
        self.invalid_predicate = render_simple_predicate(self.name, "equal", "unreadable")
        return reference

    def _derive_code(self, text: str) -> None:
        """Derive a number for a field of numeric codes, mapping each text category to an unused number."""
        numeric_codes = [category for category in self.field.all_categories if not isinstance(category, str)]
        used_numbers = set(numeric_codes)
        unused_numbers = (number for number in count() if number not in used_numbers)
        numbers_by_text = dict(zip(list_text_codes(self.field), unused_numbers, strict=False))

        is_numeral = _render_call("matches", text, _render_constant(NUMBER_PATTERN))
        parsed_number = self._derive_field("number", "double", _render_call("if", is_numeral, text), text)
        is_known = _render_call("isIn", parsed_number, *map(_render_constant, numeric_codes))
        code = _render_call(
            "if", _render_call("isNotMissing", parsed_number), _render_call("if", is_known, parsed_number)
        )
        for text_code, number in numbers_by_text.items():
            is_equal = _render_call("equal", _render_reference(self.field.name), _render_constant(text_code))
            code = _render_call("if", is_equal, _render_constant(number), code)
        self._derive_field("code", "double", code, text)
        self.category_keys = [
            [numbers_by_text[category] if isinstance(category, str) else category]
            for category in self.field.all_categories
        ]

    def _derive_microseconds(self, text: str) -> None:
        """Derive the microseconds since 1970 in UTC. PMML's own time types have no fraction or offset."""

        def derive_component(suffix: str, template: str, pattern: str = DATETIME_PARTS_PATTERN) -> str:
            return self._derive_field(suffix, "double", _render_replace(text, pattern, template), text)

        # Counting years from March puts the leap day at the end of the year.
        total_months = _render_weighted_sum(
            (derive_component("year", "$1", _DATE_PARTS_PATTERN), 12),
            (derive_component("month", "$2", _DATE_PARTS_PATTERN), 1),
            (_render_constant(-3), 1),
        )
        year = self._derive_field("March year", "double", _render_floor_division(total_months, 12))
        month = _render_call("-", total_months, _render_call("*", year, _render_constant(12)))
        days_before_month = _render_floor_division(_render_weighted_sum((month, 153), (_render_constant(2), 1)), 5)
        days = _render_weighted_sum(
            (year, 365),
            (_render_floor_division(year, 4), 1),
            (_render_floor_division(year, 100), -1),
            (_render_floor_division(year, 400), 1),
            (days_before_month, 1),
            (derive_component("day", "$3", _DATE_PARTS_PATTERN), 1),
            (_render_constant(_DAYS_BEFORE_1970), -1),
        )
        # There is no group 60 or 50, so $60 is group 6 followed by a zero, and $50 is group 5 followed by a zero.
        seconds = _render_weighted_sum(
            (days, 86_400),
            (derive_component("hour", "0$2"), 3_600),
            (derive_component("minute", "0$3"), 60),
            (derive_component("second", "0$4"), 1),
            (derive_component("offset hours", "$60$7"), -3_600),
            (derive_component("offset minutes", "$60$8"), -60),
        )
        fraction = derive_component("fraction", "0.$50")
        microseconds = _render_call("round", _render_weighted_sum((fraction, 1_000_000)))
        total_microseconds = _render_weighted_sum((seconds, 1_000_000), (microseconds, 1))
        self._derive_field("microseconds", "double", total_microseconds, text)


def render_simple_predicate(name: str, operator: str, value: Value | None = None) -> str:
    """Return a predicate that applies a PMML `operator`, such as lessThan, to the field `name`."""
    return render_element("SimplePredicate", field=name, operator=operator, value=value)


def render_compound_predicate(operator: str, predicates: list[str]) -> str:
    """Join one or more predicates with the `operator` "and" or "or"."""
    if len(predicates) == 1:
        return predicates[0]
    return render_element("CompoundPredicate", *predicates, booleanOperator=operator)


def _check_code_precision(field: Field) -> None:
    for category in field.all_categories:
        if isinstance(category, int) and abs(category) > MAX_EXACT_INTEGER:
            raise ExportError(
                f"PMML cannot express this model exactly: {quote_if_needed(field.name)} has codes such as {category}, "
                "which are too large for its numbers. Choose another format, or train on the column as text."
            )


def _render_data_field(field: Field, is_numeric: bool) -> str:
    if not is_numeric:
        return render_element("DataField", name=field.name, optype="categorical", dataType="string")
    finite_interval = render_element(
        "Interval", closure="closedClosed", leftMargin=-sys.float_info.max, rightMargin=sys.float_info.max
    )
    lowercase_tokens = list_missing_tokens(field)
    tokens = dict.fromkeys([*lowercase_tokens, *map(str.upper, lowercase_tokens), *field.strays])
    missing_values = [render_element("Value", value=token, property="missing") for token in tokens]
    return render_element(
        "DataField", finite_interval, *missing_values, name=field.name, optype="continuous", dataType="double"
    )


def _render_call(function: str, *arguments: str) -> str:
    return render_element("Apply", *arguments, function=function)


def _render_reference(name: str) -> str:
    return render_element("FieldRef", field=name)


def _render_constant(value: Value) -> str:
    # PMML4S keeps only the last chunk of a text node that its parser has split. CDATA is never split.
    data_type = "string" if isinstance(value, str) else "double"
    return render_element("Constant", render_cdata(format_value(value)), dataType=data_type)


def _render_replace(text: str, pattern: str, template: str) -> str:
    return _render_call("replace", text, _render_constant(pattern), _render_constant(template))


def _render_is_in(text: str, values: Iterable[Value]) -> str:
    """Test membership with a regular expression, because PMML's isIn cannot list the empty string."""
    alternatives = "|".join(re.escape(format_value(value)) for value in values)
    return _render_call("matches", text, _render_constant(f"^({alternatives})$"))


def _render_weighted_sum(*terms: tuple[str, int]) -> str:
    """Add (expression, factor) terms. Unlike PMML's sum, the result is missing if any term is missing."""
    products = [
        expression if factor == 1 else _render_call("*", expression, _render_constant(factor))
        for expression, factor in terms
    ]
    return reduce(partial(_render_call, "+"), products)


def _render_floor_division(dividend: str, divisor: int) -> str:
    return _render_call("floor", _render_call("/", dividend, _render_constant(divisor)))
