"""A reference implementation of rule matching that reads only the rules' conditions, without the engine."""

import math


def matches_condition(condition, fields_by_name, record):
    value = record.get(condition.field)
    field = fields_by_name[condition.field]
    is_unseen = field.kind == "category" and value not in field.categories
    if value is None or is_unseen:
        if not condition.takes_unknown:
            return False
        return all(matches_condition(surrogate, fields_by_name, record) for surrogate in condition.stand_ins)
    if condition.values is not None:
        return value in condition.values
    meets_lower_bound = condition.above is None or value > condition.above
    meets_upper_bound = condition.at_most is None or value <= condition.at_most
    return meets_lower_bound and meets_upper_bound


def find_matching_rules(ruleset, record):
    fields_by_name = {field.name: field for field in ruleset.schema.fields}
    return [
        rule
        for rule in ruleset.rules
        if all(matches_condition(condition, fields_by_name, record) for condition in rule.conditions)
    ]


def generate_boundary_records(ruleset, rng, record_count):
    """Return records with values at and just above thresholds, nulls, and unseen categories."""
    choices = {}
    for field in ruleset.schema.fields:
        choices[field.name] = [None, *field.categories, "new"] if field.categories else [None, 0]
    for rule in ruleset.rules:
        for condition in rule.conditions:
            if condition.at_most is not None:
                choices[condition.field] += [condition.at_most, math.nextafter(condition.at_most, math.inf)]
    return [{name: values[rng.integers(len(values))] for name, values in choices.items()} for _ in range(record_count)]
