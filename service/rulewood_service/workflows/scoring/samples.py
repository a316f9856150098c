"""Sample the source rows that match a rule."""

from math import isfinite

from rulewood.core import Value
from rulewood.inference import JsonObject
from rulewood_service.store.database import Store
from rulewood_service.store.settings import load_settings
from rulewood_service.store.versions.catalog import find_version
from rulewood_service.store.versions.loader import load_engine, load_rules
from rulewood_service.store.versions.rule_search import RuleQuery, find_rules
from rulewood_service.workflows.datasets.version_source import convert_key_value, open_training_source
from rulewood_service.workflows.privacy import MASK, find_private_rule_ids, mask_errors, mask_record
from rulewood_service.workflows.registry.queries import find_rule
from rulewood_service.workflows.registry.rule_sql import RuleSqlRenderer


def sample_rows(
    store: Store, model_name: str, version_number: int | None, rule_id: str, limit: int
) -> list[JsonObject]:
    """Return up to `limit` rows of the training source that currently match a rule, with private fields masked.

    The columns are in this order: the key, the target, the fields of the rule's conditions, then the other fields.
    For a private rule, every cell is masked, because a row that can be recognized would reveal its private values.
    """
    version_number, _, _ = find_rule(store, model_name, version_number, rule_id)
    with store.begin_transaction() as connection:
        version = find_version(connection, model_name, version_number)
        # `find_rule` masks the conditions of an override, from which no clause can be rendered.
        matches, _ = find_rules(connection, version, RuleQuery(id=rule_id), 0, 1)
        [rule] = load_rules(connection, version, matches)
        private_fields = load_settings(connection, model_name).private
        private_rule_ids = (
            find_private_rule_ids(load_engine(connection, version), private_fields) if private_fields else ()
        )
    schema = version.schema
    ordered_names = [
        *schema.key,
        schema.target.name,
        *(condition.field for condition in rule.conditions),
        *(field.name for field in schema.fields),
    ]
    with mask_errors(private_fields), open_training_source(store, version.spec, [schema]) as relation:
        column_names = [name for name in dict.fromkeys(ordered_names) if name in relation.column_types]
        # A registered source may now be another kind of database, which quotes names and values differently.
        with store.begin_transaction() as connection:
            where_clause = RuleSqlRenderer(connection, version, relation.dialect.backend_name).render_where(rule)
        rows = relation.fetch_matching_rows(column_names, where_clause, limit)
    if rule.id in private_rule_ids:
        return [dict.fromkeys(column_names, MASK) for _ in rows]
    records = (dict(zip(column_names, map(_convert_to_json_value, row), strict=True)) for row in rows)
    return [mask_record(record, private_fields) for record in records]


def _convert_to_json_value(value: object) -> Value | None:
    if isinstance(value, float) and isfinite(value):
        return value
    return convert_key_value(value)
