"""Generate boundary records for each condition: at and next to its threshold, per category, unseen and missing."""

from datetime import datetime, timedelta, timezone

from rulewood.core.encoded_conditions import compute_adjacent_value
from rulewood.core.values import decode_value

NON_UTC_ZONE = timezone(-timedelta(hours=3, minutes=30))


def append_probes(ruleset, columns):
    """Return `columns` with the distinct boundary records appended."""
    fields = {field.name: field for field in ruleset.schema.fields}
    first_record = {name: values[0] for name, values in columns.items()}
    probes = []
    visited_paths = set()
    for rule in ruleset.rules:
        matching_record = first_record | {
            condition.field: _get_matching_value(fields[condition.field], condition) for condition in rule.conditions
        }
        path = ()
        for condition in rule.conditions:
            path += (condition.text,)
            if path in visited_paths:
                continue
            visited_paths.add(path)
            probes += _vary_record(matching_record, fields[condition.field], condition)
            incomplete_record = matching_record | {condition.field: None}
            for surrogate in condition.stand_ins:
                probes += _vary_record(incomplete_record, fields[surrogate.field], surrogate)
    distinct_probes = {repr(record): record for record in probes}.values()
    return {name: [*values, *(record[name] for record in distinct_probes)] for name, values in columns.items()}


def _get_matching_value(field, condition):
    """Return a value of `field` that satisfies `condition`."""
    if field.kind == "category":
        return next(iter(condition.values), None)
    if condition.at_most is not None:
        number = field.encode_value(condition.at_most)
    elif condition.above is not None:
        number = _get_adjacent_value(field, field.encode_value(condition.above), 1)
    else:
        number = field.low
    return _decode_number(field, number)


def _vary_record(record, field, condition):
    """Return one copy of `record` per boundary value of `condition`."""
    generate_values = _generate_category_values if field.kind == "category" else _generate_threshold_values
    return [record | {condition.field: value} for value in (None, *generate_values(field, condition))]


def _generate_category_values(field, condition):
    yield from condition.values[:3]
    if isinstance(field.all_categories[0], str):
        yield "never seen"
        yield " "
        yield from (f" {category.upper()}\t" for category in condition.values[:1] if category.isascii())
    elif not field.is_boolean:
        yield type(field.all_categories[0])(987)


def _generate_threshold_values(field, condition):
    for bound in map(field.encode_value, (condition.above, condition.at_most)):
        if bound is None:
            continue
        for number in (_get_adjacent_value(field, bound, -1), bound, _get_adjacent_value(field, bound, 1)):
            yield _decode_number(field, number)
            if field.kind == "timestamp":
                timestamp = datetime.fromisoformat(decode_value("timestamp", number) + "Z")
                yield timestamp.astimezone(NON_UTC_ZONE).isoformat()


def _get_adjacent_value(field, number, direction):
    """Return the next representable value. Near zero, return one within the precision of ZEN's decimals."""
    if field.kind == "number" and abs(number) < 1e-20:
        return direction * 1e-20
    return compute_adjacent_value(field, number, direction)


def _decode_number(field, number):
    """Convert an encoded value to a record value, flushing magnitudes below 1e-300 to zero."""
    if field.kind != "number":
        return decode_value(field.kind, number)
    if 0 < abs(number) < 1e-300:
        return float(number) * 0
    return float(number)
