"""SQL expressions that rewrite text from a field's notation to the canonical form."""

import re
from collections.abc import Iterable, Mapping
from itertools import product

from rulewood.core.notations import (
    DECIMAL_SEPARATORS,
    GROUP_SEPARATORS,
    MONTH_NUMBERS,
    NUMBER_SPACES,
    SECONDS_PER_UNIT,
    TWO_DIGIT_YEAR_PIVOT,
    Notation,
    NotationStyle,
    get_time_spans,
    match_duration,
    match_time,
    normalize_unit,
    parse_number,
)
from rulewood.core.values import ISO_TIMESTAMP_PATTERN, decode_value
from rulewood.data.columns import Column
from rulewood.export.dialects.base import SqlSyntax
from rulewood.export.field_parsing import NUMBER_PATTERN

type _Replacements = list[tuple[str, str]]

_DIGIT_REPLACEMENTS = [(digit, "0") for digit in "123456789"]
# Halving runs this many times reduces up to 32 digits to one.
_RUN_HALVING_COUNT = 5
# In a skeleton, 0 is a run of digits, and # is a run of digit groups with their separators.
_SKELETON_MAGNITUDES = ("0", "0#", "0{0}0", "0#{0}0", "{0}0")
_SKELETON_SIGNS = ("{}", "-{}", "+{}", "({})")
_SKELETON_UNITS = ("{0}", "{1}{0}", "{1}-{0}", "{1}({0})", "{0}{1}", "{0} {1}")


def render_training_text(column: Column, quoted_name: str, syntax: SqlSyntax) -> tuple[str, set[str]]:
    """Return an expression with the canonical form of each text that training parsed in `column`, and its patterns.

    A notation that string functions cannot rewrite is looked up text by text.
    """
    assert column.notation is not None
    style = column.notation.style
    text = syntax.cast_to_searchable_text(quoted_name)
    if column.kind != "number":
        conversions = _convert_time_patterns(text, column.text_patterns, style, syntax, column.kind == "date")
        iso_patterns = {
            conversions[pattern][1] if pattern in conversions else pattern for pattern in column.text_patterns
        }
        expressions = {pattern: expression for pattern, (expression, _) in conversions.items()}
        return _render_pattern_lookup(text, expressions, syntax), iso_patterns
    numeral = _render_training_numeral(column, column.notation, text, syntax)
    return syntax.keep_numeric_values(quoted_name, numeral), {"0"}


def _render_training_numeral(column: Column, notation: Notation, text: str, syntax: SqlSyntax) -> str:
    numbers_by_text = column.numbers_by_text
    if notation.style == "duration":
        expressions = _convert_duration_patterns(text, column.text_patterns, syntax)
        if all(pattern in expressions or re.match(NUMBER_PATTERN, pattern) for pattern in column.text_patterns):
            return _render_pattern_lookup(text, expressions, syntax)
    else:
        candidates = [*_list_numeral_replacements(notation), ("\t", ""), ("\r", ""), ("\n", "")]
        replacements = [pair for pair in candidates if any(pair[0] in pattern for pattern in column.text_patterns)]
        if _are_replacements_exact(replacements, numbers_by_text):
            return _render_replacements(text, replacements, syntax)
    numerals = {
        key: syntax.render_literal(str(decode_value("number", value))) for key, value in numbers_by_text.items()
    }
    return _render_lookup(syntax.collate_binary(text), numerals, text, syntax)


def render_notation_number(column: str, notation: Notation, syntax: SqlSyntax) -> str:
    """Return a column of any type as a double, which is null unless it is canonical or a common form of `notation`."""
    canonical_number = syntax.parse_number(column)
    text = syntax.trim_whitespace(syntax.cast_to_searchable_text(column))
    if notation.style == "duration":
        raw_text = syntax.cast_to_searchable_text(column)
        numerals = _convert_duration_patterns(raw_text, notation.patterns, syntax)
        numbers = {pattern: syntax.cast_to_double(numeral) for pattern, numeral in numerals.items()}
        number = _render_lookup(_render_pattern(raw_text, syntax), numbers, canonical_number, syntax)
        return f"COALESCE({syntax.parse_interval(column)}, {number})"

    numeral = _render_replacements(text, _list_numeral_replacements(notation), syntax)
    skeleton = _render_replacements(text, _list_skeleton_replacements(notation), syntax)
    first_digits = f"SUBSTR(REPLACE({numeral}, '-', ''), 1, 2)"
    predicates = [
        f"NOT ({syntax.is_fractional_number(column)})",
        syntax.render_in_values(syntax.collate_binary(skeleton), _list_skeletons(notation)),
        # In 0.125, the point cannot be a group separator.
        syntax.render_in_values(first_digits, [f"0{digit}" for digit in range(10)], negated=True),
    ]
    branches = [f"WHEN {' AND '.join(predicates)} THEN {syntax.cast_to_double(numeral)}"]
    zero_texts = [f"{notation.unit}-", f"-{notation.unit}"]
    if parse_number(zero_texts[0], notation.style):
        unspaced_text = syntax.collate_binary(_render_replacements(text, [(" ", "")], syntax))
        branches.append(f"WHEN {syntax.render_in_values(unspaced_text, zero_texts)} THEN 0")
    return f"CASE {' '.join(branches)} ELSE {canonical_number} END"


def render_notation_time(column: str, notation: Notation, syntax: SqlSyntax, is_date: bool) -> str:
    """Return a column of any type as a time, which is null unless it is canonical or has a known pattern."""
    parse_time = syntax.parse_date if is_date else syntax.parse_timestamp
    text = syntax.cast_to_searchable_text(column)
    conversions = _convert_time_patterns(text, notation.patterns, notation.style, syntax, is_date)
    if not conversions:
        return parse_time(column)
    expressions = {pattern: expression for pattern, (expression, _) in conversions.items()}
    return f"COALESCE({parse_time(column)}, {parse_time(_render_pattern_lookup(text, expressions, syntax))})"


def _list_unit_spellings(notation: Notation) -> list[str]:
    """Return the plural of the unit before its singular."""
    singular = normalize_unit(notation.unit)
    spellings = [f"{singular}s", singular] if len(singular) > 1 else [singular]
    return spellings if singular else []


def _list_numeral_replacements(notation: Notation) -> _Replacements:
    deleted_texts = [*_list_unit_spellings(notation), *GROUP_SEPARATORS[notation.style], "+", ")"]
    replacements = [*((text, "") for text in deleted_texts), ("(", "-"), ("\u2212", "-")]
    return [*replacements, (",", ".")] if notation.style == "comma" else replacements


def _list_skeleton_replacements(notation: Notation) -> _Replacements:
    """Return replacements that reduce all the numbers of one form to one skeleton. "?" makes a skeleton invalid."""
    return [
        ("#", "?"),
        ("\u2212", "-"),
        # In $ 450, the space is not a group separator.
        *((f"{notation.unit}{space}", notation.unit) for space in NUMBER_SPACES if notation.unit),
        *_DIGIT_REPLACEMENTS,
        *((f"{separator}000", "#") for separator in GROUP_SEPARATORS[notation.style]),
        *((space, " ") for space in NUMBER_SPACES[1:]),
        ("0000#", "?"),
        *[("00", "0"), ("##", "#")] * _RUN_HALVING_COUNT,
    ]


def _list_skeletons(notation: Notation) -> list[str]:
    """Return the skeletons of the numbers in `notation` that are not canonical."""
    skeletons = []
    forms = product(_SKELETON_MAGNITUDES, _SKELETON_SIGNS, _SKELETON_UNITS, _list_unit_spellings(notation) or [""])
    for magnitude, sign_form, unit_form, unit in forms:
        skeleton = sign_form.format(unit_form.format(magnitude.format(DECIMAL_SEPARATORS[notation.style]), unit))
        example = skeleton.replace("0", "1").replace("#", " 111")
        numeral = _apply_replacements(example, _list_numeral_replacements(notation))
        is_valid = parse_number(example, notation.style) and re.match(NUMBER_PATTERN, numeral)
        if is_valid and not re.match(NUMBER_PATTERN, skeleton):
            skeletons.append(skeleton)
    return list(dict.fromkeys(skeletons))


def _are_replacements_exact(replacements: _Replacements, numbers_by_text: Mapping[str, float]) -> bool:
    numerals = ((_apply_replacements(text, replacements), number) for text, number in numbers_by_text.items())
    return all(re.match(NUMBER_PATTERN, numeral) and float(numeral) == number for numeral, number in numerals)


def _apply_replacements(text: str, replacements: _Replacements) -> str:
    for old, new in replacements:
        text = text.replace(old, new)
    return text


def _render_replacements(text: str, replacements: _Replacements, syntax: SqlSyntax) -> str:
    for old, new in replacements:
        text = f"REPLACE({text}, {syntax.render_literal(old)}, {syntax.render_literal(new)})"
    return text


def _render_pattern(text: str, syntax: SqlSyntax) -> str:
    return syntax.collate_binary(_render_replacements(text, _DIGIT_REPLACEMENTS, syntax))


def _render_pattern_lookup(text: str, expressions_by_pattern: Mapping[str, str], syntax: SqlSyntax) -> str:
    return _render_lookup(_render_pattern(text, syntax), expressions_by_pattern, text, syntax)


def _render_lookup(key: str, expressions_by_key: Mapping[str, str], default: str, syntax: SqlSyntax) -> str:
    branches = [
        f"WHEN {syntax.render_literal(text)} THEN {value}" for text, value in sorted(expressions_by_key.items())
    ]
    return f"CASE {key} {' '.join(branches)} ELSE {default} END" if branches else default


def _render_span(text: str, pattern: str, start: int, end: int) -> str:
    """Return the characters of `text` that are at these indices of its `pattern` after that is trimmed."""
    padding_length = len(pattern) - len(pattern.lstrip())
    return f"SUBSTR({text}, {padding_length + start + 1}, {end - start})"


def _convert_duration_patterns(text: str, patterns: Iterable[str], syntax: SqlSyntax) -> dict[str, str]:
    """Return the numeral of the seconds of each pattern of a duration, unless it has both a minus and a fraction."""
    numerals = {}
    for pattern in patterns:
        match = match_duration(pattern.strip())
        if not match or ("-" in pattern and "." in pattern):
            continue
        total = "0"
        operator = "+"
        fraction = "''"
        for name, digits in match.groupdict().items():
            if name == "sign":
                operator = digits or "+"
            elif digits:
                start, end = match.span(name)
                integer_end = start + len(digits.partition(".")[0])
                integer = f"CAST({_render_span(text, pattern, start, integer_end)} AS DECIMAL(12))"
                total += f" {operator} {integer} * {SECONDS_PER_UNIT[name]}"
                if integer_end < end:
                    fraction = _render_span(text, pattern, integer_end, end)
        numerals[pattern] = syntax.concatenate_texts(syntax.cast_to_text(total), fraction)
    return numerals


def _convert_time_patterns(
    text: str, patterns: Iterable[str], style: NotationStyle, syntax: SqlSyntax, is_date: bool
) -> dict[str, tuple[str, str]]:
    """Return the ISO 8601 text of each pattern of a time that is not canonical, and the pattern of that text."""
    conversions = {}
    for pattern in patterns:
        match = match_time(pattern.strip())
        if not match or ISO_TIMESTAMP_PATTERN.fullmatch(pattern.strip()):
            continue
        groups = match.groupdict("")
        parts = _render_time_parts(text, pattern, match, style, syntax)
        template = ["year", "-", "month", "-", "day"]
        if "hour" in parts and not is_date:
            template += [" ", "hour", ":", "minute", ":", "second"]
            template += [".", "fraction"] if "fraction" in parts else []
            template += [groups["offset_sign"], "offset_hour", ":", "offset_minute"] if "offset_hour" in parts else []
        widths = {"year": 4, "fraction": len(groups.get("fraction", ""))}
        iso_pattern = "".join("0" * widths.get(item, 2) if len(item) > 1 else item for item in template)
        pieces = [parts.get(item, "'00'") if len(item) > 1 else f"'{item}'" for item in template]
        iso_text = syntax.concatenate_texts(*pieces)
        if style == "date" and "left" in groups:
            left, right = (_render_span(text, pattern, *match.span(name)) for name in ("left", "right"))
            iso_text = f"CASE WHEN {syntax.cast_to_integer(left)} = {syntax.cast_to_integer(right)} THEN {iso_text} END"
        conversions[pattern] = (iso_text, iso_pattern)
    return conversions


def _render_time_parts(
    text: str, pattern: str, match: re.Match[str], style: NotationStyle, syntax: SqlSyntax
) -> dict[str, str]:
    """Return each component of a time as text, with the number of digits that it has in ISO 8601."""
    groups = match.groupdict("")
    parts = {"day": "'01'"}
    for name, (start, end) in get_time_spans(match, style).items():
        digits = _render_span(text, pattern, start, end)
        parts[name] = syntax.concatenate_texts("'0'", digits) if end - start == 1 and name != "fraction" else digits
    if "month_name" in groups:
        parts["month"] = f"'{MONTH_NUMBERS[groups['month_name'].lower()]:02}'"
    if len(groups["year"]) == 2:
        century = f"CASE WHEN {parts['year']} < '{TWO_DIGIT_YEAR_PIVOT}' THEN '20' ELSE '19' END"
        parts["year"] = syntax.concatenate_texts(century, parts["year"])
    if groups.get("am_pm"):
        hour = syntax.cast_to_integer(parts["hour"])
        # Adding 100 and dropping the first digit pads the hour with a zero.
        base = 112 if groups["am_pm"].lower() == "pm" else 100
        padded_hour = syntax.cast_to_text(f"{base} + CASE WHEN {hour} < 12 THEN {hour} ELSE {hour} - 12 END")
        parts["hour"] = f"SUBSTR({padded_hour}, 2)"
    return parts
