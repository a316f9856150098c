"""Explain the decision for a record, and look up or replay logged decisions."""

from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, NamedTuple

from rulewood.core import FrozenModel, RecordError, Value
from rulewood.inference import Explanation, JsonObject
from rulewood_service.errors import ForbiddenError
from rulewood_service.store.annotations import get_rule_label
from rulewood_service.store.database import Store
from rulewood_service.store.decisions.log import LogEntry, find_decision
from rulewood_service.store.settings import Settings, load_settings
from rulewood_service.workflows.decisions.model_cache import Answer, LoadedModel, ModelCache, is_version_released
from rulewood_service.workflows.privacy import MASK, mask_logged_decision, mask_training_ranges

MAX_REASONS = 4


class Explained(Explanation):
    """An explanation, with the version that produced it."""

    model: str
    version: int
    reasons: list[str]
    """The rule's label if it describes the record, then the label or text of each non-mitigating `reason`."""


class ExplainedAnswer(Explained):
    """An explanation whose decision was logged."""

    decision_id: str
    trial: bool = False


class LoggedRecord(FrozenModel):
    """A record from the decision log."""

    decision_id: str
    decided_at: datetime
    record: dict[str, Any]
    """The model's fields and key as they were sent, with private values masked."""
    trial: bool = False
    """Whether the version had not been released when it decided. A trial is not counted as traffic."""


class LoggedAnswer(LoggedRecord, Answer):
    """A logged record with the decision that was made for it."""


class Replay(LoggedRecord, Explained):
    """A logged record with the explanation that a chosen version gives for it."""

    masked: bool = False
    """Present and true if `alternatives` and `missing` are empty because they depend on private values."""


class MaskedAnswer(LoggedRecord):
    """A logged record whose rule depends on a private field. The rule's id and text are masked, and lists are empty."""

    model: str
    version: int
    decision: Value
    """Masked in regression, where the number identifies the rule."""
    action: str | None = None
    masked: Literal[True]


class ExplanationContext(NamedTuple):
    """The inputs of an explanation that are read from the store."""

    settings: Settings
    rule_label: str | None


def explain_record(store: Store, loaded_model: LoadedModel, record: Any) -> tuple[JsonObject, LogEntry]:
    """Decide and explain a record for the caller who sent it.

    Returns:
        A response in the shape of `Explained`, and the entry to log if that response is served as a decision.
    """
    decision, log_entry = loaded_model.decide(record)
    return explain_decision(loaded_model, record, decision, load_explanation_context(store, log_entry)), log_entry


def load_explanation_context(store: Store, log_entry: LogEntry) -> ExplanationContext:
    """Read the model's settings, and the label of the rule that fired."""
    with store.begin_transaction() as connection:
        rule_label = get_rule_label(connection, log_entry.model, log_entry.rule_id, log_entry.action)
        return ExplanationContext(load_settings(connection, log_entry.model), rule_label)


def explain_decision(
    loaded_model: LoadedModel, record: Any, decision: JsonObject, context: ExplanationContext
) -> JsonObject:
    """Return `decision` with its explanation, in the shape of `Explained`. This does not access the store."""
    settings, rule_label = context
    explanation = loaded_model.explainer.explain(record, settings.fixed, settings.labels)
    if not _is_rule_label_applicable(explanation):
        rule_label = None
    response = decision | explanation
    if settings.private:
        engine = loaded_model.engine
        known_values, _ = engine.record_reader.read(record)
        response = mask_training_ranges(response, known_values, engine.schema, settings.private)
    conditions = [condition for condition in response["reason"] if "mitigating" not in condition]
    condition_texts = [condition.get("label", condition["test"]) for condition in conditions]
    unique_reasons = dict.fromkeys(text for text in (rule_label, *condition_texts) if text)
    return response | {"reasons": list(unique_reasons)[:MAX_REASONS]}


def get_logged_decision(store: Store, model_cache: ModelCache, decision_id: str) -> JsonObject:
    """Return a logged decision in the shape of `LoggedAnswer` or `MaskedAnswer`.

    The log does not hold the path, so the record is decided again to restore it. The log is authoritative: if the new
    decision differs or fails, the logged one is returned without a path.
    """
    row, private_fields = _load_log_row(store, decision_id)
    loaded_model = model_cache.load(row.model, row.version)
    logged_decision = loaded_model.engine.reconstruct_decision(row.rule_id, row.decision)
    decision = {"model": row.model, "version": row.version, **logged_decision}
    with suppress(RecordError):
        replayed_decision, log_entry = loaded_model.decide(row.record)
        if log_entry.rule_id == row.rule_id and log_entry.decision == row.decision:
            decision = replayed_decision
    response = {**decision, **_build_logged_record(row), "confidence": row.confidence}
    return mask_logged_decision(response, loaded_model.engine, private_fields)


def replay_decision(
    store: Store, model_cache: ModelCache, decision_id: str, version_number: int | None, is_admin: bool = False
) -> JsonObject:
    """Return a `Replay` or `MaskedAnswer` of a logged record on a version, by default the live one. Nothing is logged.

    Raises:
        ForbiddenError: If the record fires a private rule of an unreleased version and `is_admin` is false. An analyst
            can save versions with any outcomes, so their decisions would identify that rule.
    """
    row, private_fields = _load_log_row(store, decision_id)
    loaded_model = model_cache.load(row.model, version_number)
    explanation, _ = explain_record(store, loaded_model, row.record)
    response = mask_logged_decision(explanation | _build_logged_record(row), loaded_model.engine, private_fields)
    if response["rule"]["id"] == MASK and loaded_model.version != row.version and not is_admin:
        _check_version_released(store, loaded_model)
    return response


def _check_version_released(store: Store, loaded_model: LoadedModel) -> None:
    if not is_version_released(store, loaded_model.model_name, loaded_model.version):
        raise ForbiddenError(
            f"Version {loaded_model.version} has never been live or is rejected, and its decision for this record "
            "depends on a private field, so only an admin can replay the record on it."
        )


def _is_rule_label_applicable(decision: JsonObject) -> bool:
    """Return whether the record meets its rule's conditions as written, and not by a default for unknown values."""
    return all(
        step["value"] is None and step["test"].endswith(" is missing")
        for step in decision["path"]
        if step.get("unknown")
    )


def _load_log_row(store: Store, decision_id: str) -> tuple[Any, tuple[str, ...]]:
    """Return a decision's row in the log, and the private fields of its model."""
    with store.begin_transaction() as connection:
        row = find_decision(connection, decision_id)
        return row, load_settings(connection, row.model).private


def _build_logged_record(row: Any) -> JsonObject:
    logged_record = {"decision_id": str(row.id), "decided_at": row.decided_at, "record": row.record}
    return logged_record | {"trial": True} if row.trial else logged_record
