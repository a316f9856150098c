"""Compare two rule sets: their rules, and their decisions on the source's rows and on logged records."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

from rulewood.core import FrozenModel, Options, Value, format_value
from rulewood.data import Column, convert_to_python
from rulewood.evaluation import Evaluation, Report, VersionPredictions, decode_scores, format_count, predict_records
from rulewood.inference import Engine, JsonObject
from rulewood.model import MANUAL_LABEL, compile_rules
from rulewood_service.spec import Spec
from rulewood_service.store.database import Store
from rulewood_service.store.decisions.search import LogQuery, search_log
from rulewood_service.store.settings import load_settings
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.privacy import list_masked_example_names, mask_errors, mask_record
from rulewood_service.workflows.registry.queries import describe_version

# A server imports numba and the source readers only when an analyst first needs them.
lazy from rulewood.inference import score_columns
lazy from rulewood_service.workflows.datasets.version_source import convert_key_value, open_training_source

MAX_LISTED_RULES = 100
MAX_LISTED_SHIFTS = 30
MAX_LOGGED_RECORDS = 2_000
_MAX_EXAMPLES_PER_SHIFT = 3
_REJECTED_LABEL = "refused"


class _RowResult(NamedTuple):
    """What a caller acts on: a row's action if the model has bands, or else its decision."""

    value: Value
    is_number: bool
    """True if `value` is a regression's prediction."""


class RuleLine(FrozenModel):
    """A rule with its number of training rows."""

    id: str
    text: str
    action: str | None
    unknown_note: str | None
    """What `text` omits about missing values and unseen categories."""
    manual: bool
    rows: int

    def list_notes(self) -> list[str]:
        """Return the phrases to show beside the rule's text."""
        return list(filter(None, [MANUAL_LABEL if self.manual else None, self.unknown_note]))


class ChangedRule(RuleLine):
    """A rule that has the same text in both rule sets, but another id, action or handling of unknown values."""

    previous: RuleLine

    def list_notes(self) -> list[str]:
        """Return a phrase for each difference from `previous`, and `unknown_note` even if it is unchanged."""
        previous = self.previous
        changes = []
        if previous.action != self.action:
            changes.append(f"action: {previous.action or 'none'} → {self.action or 'none'}")
        if previous.unknown_note != self.unknown_note:
            notes = [rule.unknown_note or "only as written" for rule in (previous, self)]
            changes.append(f"unknown values: {' → '.join(notes)}")
        elif self.unknown_note:
            changes.append(self.unknown_note)
        if previous.manual != self.manual:
            changes.append(f"{'now' if self.manual else 'no longer'} {MANUAL_LABEL}")
        return changes


class RuleChanges(FrozenModel):
    """The rules that the second of two rule sets keeps, adds, removes and changes."""

    kept: int
    added: int
    removed: int
    changed: int
    added_rules: list[RuleLine]
    """Up to 100 of the added rules, those with the most training rows first."""
    removed_rules: list[RuleLine]
    changed_rules: list[ChangedRule]

    def format_summary(self) -> str:
        """Return the counts, such as "11 rules kept, 1 added, 0 removed, 1 changed"."""
        summary = f"{format_count(self.kept, 'rule')} kept, {self.added:,} added, {self.removed:,} removed"
        return f"{summary}, {self.changed:,} changed" if self.changed else summary


class Shift(FrozenModel):
    """The rows whose decision changes in one particular way."""

    before: str
    after: str
    """The new action or, without bands, the new decision. For a predicted number, it is "higher" or "lower"."""
    rows: int
    examples: list[dict[str, Any]]


class DecisionChanges(FrozenModel):
    """How many rows two rule sets decide differently."""

    compared: Literal["action", "decision"]
    """With bands in both rule sets, only a change of action counts."""
    rows: int
    changed: int
    shifts: list[Shift]
    """The 30 most common changes."""


class Comparison(FrozenModel):
    """The rule changes between two rule sets, and the metrics of both."""

    rules: RuleChanges
    before: Evaluation
    after: Evaluation
    warnings: list[str]


class Effect(FrozenModel):
    """The decision changes between two rule sets, on the source's rows and on the latest logged records."""

    source: DecisionChanges | None
    """Null if neither version has a source."""
    logged: DecisionChanges


def compare_versions(
    store: Store, model_cache: ModelCache, model_name: str, before_number: int, after_number: int
) -> Comparison:
    """Compare the rules and the stored metrics of two versions, without reading the source."""
    before = describe_version(store, model_name, before_number)
    after = describe_version(store, model_name, after_number)
    before_engine = model_cache.load(model_name, before_number).engine
    after_engine = model_cache.load(model_name, after_number).engine
    return Comparison(
        rules=compute_rule_changes(before_engine, after_engine),
        before=before.report.evaluation,
        after=after.report.evaluation,
        warnings=list_comparison_warnings(before.report, after.report, before.spec.options, after.spec.options),
    )


def list_comparison_warnings(
    before_report: Report, after_report: Report, before_options: Options, after_options: Options
) -> list[str]:
    """Return warnings about the differences that a comparison of rules and metrics does not show."""
    warnings = []
    before_method = before_report.evaluation.method
    after_method = after_report.evaluation.method
    if before_method != after_method:
        warnings.append(
            f"The stored scores cannot be compared: one is by {before_method} and the other by {after_method}."
        )

    before_row_count = before_report.training_rows + before_report.holdout_rows
    after_row_count = after_report.training_rows + after_report.holdout_rows
    if before_row_count != after_row_count:
        warnings.append(
            f"The source has changed: the metrics count {before_row_count:,} rows before and {after_row_count:,} after."
        )

    before_order = [override for override in before_options.override if override in after_options.override]
    after_order = [override for override in after_options.override if override in before_options.override]
    if before_order != after_order:
        warnings.append("The overrides are tried in another order.")
    return warnings


def compute_rule_changes(before: Engine, after: Engine) -> RuleChanges:
    """Return the rules that differ between two engines. A rule is kept if its id, text and action are unchanged."""
    old_rules = _index_rule_lines(before)
    new_rules = _index_rule_lines(after)
    added_rules = [rule for key, rule in new_rules.items() if key not in old_rules]
    removed_rules = [rule for key, rule in old_rules.items() if key not in new_rules]
    # An override that rejects a missing value changes the note of the learned rules, but not the rules themselves.
    compared_attributes = ["id", "action"]
    if before.uses_blending != after.uses_blending:
        compared_attributes.append("unknown_note")
    changed_rules = [
        ChangedRule(**dict(rule), previous=old_rules[key])
        for key, rule in new_rules.items()
        if key in old_rules and _has_changed(old_rules[key], rule, compared_attributes)
    ]
    return RuleChanges(
        kept=len(after.rule_refs) - len(added_rules) - len(changed_rules),
        added=len(added_rules),
        removed=len(removed_rules),
        changed=len(changed_rules),
        added_rules=_select_largest_rules(added_rules),
        removed_rules=_select_largest_rules(removed_rules),
        changed_rules=_select_largest_rules(changed_rules),
    )


def _index_rule_lines(engine: Engine) -> dict[tuple[str, bool], RuleLine]:
    """Return the rules by their text and by whether they are overrides."""
    return {
        (rule.text, rule.override): RuleLine(
            **engine.rule_refs[rule.node]._asdict(),
            action=rule.action,
            unknown_note=rule.unknown_note,
            manual=rule.manual,
            rows=rule.training.rows,
        )
        for rule in compile_rules(engine.tree_model)
    }


def _has_changed(old_rule: RuleLine, new_rule: RuleLine, attributes: Iterable[str]) -> bool:
    return any(getattr(old_rule, name) != getattr(new_rule, name) for name in attributes)


def _select_largest_rules[RuleT: RuleLine](rules: Iterable[RuleT]) -> list[RuleT]:
    return sorted(rules, key=lambda rule: -rule.rows)[:MAX_LISTED_RULES]


def compute_version_effect(
    store: Store, model_cache: ModelCache, model_name: str, before_number: int, after_number: int
) -> Effect:
    """Count the decisions that differ between two versions.

    The source rows are the current rows of the second version's source or, if it has none, of the first version's.
    """
    specs = [describe_version(store, model_name, number).spec for number in (after_number, before_number)]
    source_spec = next((spec for spec in specs if spec.source), None)
    before_engine = model_cache.load(model_name, before_number).engine
    after_engine = model_cache.load(model_name, after_number).engine
    return compute_engine_effect(store, model_name, before_engine, after_engine, source_spec)


def compute_engine_effect(store: Store, model_name: str, before: Engine, after: Engine, spec: Spec | None) -> Effect:
    """Count the decisions that differ between two engines, on the latest logged records and on the source of `spec`."""
    with store.begin_transaction() as connection:
        private_fields = load_settings(connection, model_name).private
        log_rows = search_log(connection, LogQuery(model=model_name), MAX_LOGGED_RECORDS).rows
    masked_names = list_masked_example_names((before, after), private_fields)
    logged_changes = _compare_on_log(before, after, log_rows, masked_names)
    with mask_errors(private_fields):
        source_changes = _compare_on_source(store, before, after, spec, masked_names) if spec else None
    return Effect(source=source_changes, logged=logged_changes)


def _compare_on_log(
    before: Engine, after: Engine, log_rows: Sequence[Any], private_fields: Collection[str]
) -> DecisionChanges:
    def build_example(row: int) -> JsonObject:
        return {"decision_id": str(log_rows[row].id), **log_rows[row].record}

    records = [log_row.record for log_row in log_rows]
    counter = _DecisionChangeCounter(before, after, private_fields)
    counter.add_batch(predict_records(before, records), predict_records(after, records), build_example)
    return counter.build_summary()


def _compare_on_source(
    store: Store, before: Engine, after: Engine, spec: Spec, private_fields: Collection[str]
) -> DecisionChanges:
    counter = _DecisionChangeCounter(before, after, private_fields)
    with open_training_source(store, spec, [before.schema, after.schema]) as relation:
        fields = (*before.schema.fields, *after.schema.fields)
        kinds = {field.name: field.kind for field in fields if field.name in relation.column_types}
        key_names = [name for name in after.schema.key if name in relation.column_types]
        for columns, keys in relation.iterate_batches(kinds, key_names):
            key_values = dict(zip(key_names, map(convert_to_python, keys), strict=True))
            build_example = partial(_build_source_example, key_values, columns)
            counter.add_batch(_predict_batch(before, columns), _predict_batch(after, columns), build_example)
    return counter.build_summary()


def _predict_batch(engine: Engine, columns: Mapping[str, Column]) -> VersionPredictions:
    # Encoding can modify a column, and the other engine and the examples need the originals.
    column_copies = {name: replace(column) for name, column in columns.items()}
    return decode_scores(engine.tree_model, score_columns(engine, column_copies))


def _build_source_example(keys: Mapping[str, Sequence[Any]], columns: Mapping[str, Column], row: int) -> JsonObject:
    key_values = {name: convert_key_value(values[row]) for name, values in keys.items()}
    field_values = {name: column.get_value(row) for name, column in columns.items()}
    return key_values | field_values


def _list_row_results(engine: Engine, predictions: VersionPredictions) -> list[_RowResult | None]:
    """Return the result of each row, or None if the row is rejected."""
    values = predictions.decisions if predictions.actions is None else predictions.actions
    is_number = engine.schema.is_regression and predictions.actions is None
    rows = zip(values.tolist(), predictions.decided_mask.tolist(), strict=True)
    return [_RowResult(value, is_number) if is_decided else None for value, is_decided in rows]


class _DecisionChangeCounter:
    """Counts changed rows by their (before, after) labels, and keeps the first few of each kind as examples."""

    def __init__(self, before: Engine, after: Engine, private_fields: Collection[str]) -> None:
        self._engines = before, after
        self._private_fields = private_fields
        self._row_count = 0
        self._counts: Counter[tuple[str, str]] = Counter()
        self._examples: dict[tuple[str, str], list[JsonObject]] = {}

    def add_batch(
        self, before: VersionPredictions, after: VersionPredictions, build_example: Callable[[int], JsonObject]
    ) -> None:
        """Count the changes in one batch. `build_example` returns the record at an index of that batch."""
        self._row_count += len(before.decisions)
        old_results, new_results = map(_list_row_results, self._engines, (before, after), strict=True)
        for row, (old_result, new_result) in enumerate(zip(old_results, new_results, strict=True)):
            if old_result == new_result:
                continue
            labels = _format_shift(old_result, new_result)
            self._counts[labels] += 1
            if self._counts[labels] <= _MAX_EXAMPLES_PER_SHIFT:
                example = mask_record(build_example(row), self._private_fields)
                self._examples.setdefault(labels, []).append(example)

    def build_summary(self) -> DecisionChanges:
        shifts = [
            Shift(before=old_label, after=new_label, rows=row_count, examples=self._examples[old_label, new_label])
            for (old_label, new_label), row_count in self._counts.most_common(MAX_LISTED_SHIFTS)
        ]
        has_bands = all(engine.tree_model.policy.band_actions for engine in self._engines)
        return DecisionChanges(
            compared="action" if has_bands else "decision",
            rows=self._row_count,
            changed=self._counts.total(),
            shifts=shifts,
        )


def _format_shift(old_result: _RowResult | None, new_result: _RowResult | None) -> tuple[str, str]:
    """Return the labels before and after a change. Predicted numbers are grouped by the change's direction."""
    if old_result and new_result and old_result.is_number and new_result.is_number:
        return _format_result(old_result), "higher" if float(new_result.value) > float(old_result.value) else "lower"
    return _format_result(old_result), _format_result(new_result)


def _format_result(result: _RowResult | None) -> str:
    if result is None:
        return _REJECTED_LABEL
    return "a number" if result.is_number else format_value(result.value)
