"""Search and export the decision log, with private fields masked."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, Literal

from rulewood.core import RecordError
from rulewood.inference import JsonObject
from rulewood_service.errors import ForbiddenError
from rulewood_service.json_codec import dump_json
from rulewood_service.outputs.csv_file import format_csv_rows
from rulewood_service.store.database import Store
from rulewood_service.store.decisions.search import LogQuery, search_log
from rulewood_service.store.settings import load_all_settings
from rulewood_service.store.versions.catalog import (
    check_model_exists,
    count_versions,
    find_version,
    find_versions_with_rule,
    list_key_and_target_names,
)
from rulewood_service.workflows.decisions.explanations import LoggedRecord
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.privacy import MASK, find_private_rule_ids, mask_record

LogFormat = Literal["jsonl", "csv"]

LOG_PAGE_SIZE = 2_000
MAX_PAGE_BYTES = 4 << 20


class LogLine(LoggedRecord):
    """One entry of the decision log, with its actual if one has been recorded."""

    model: str
    version: int
    decision: str
    confidence: float | None
    rule_id: str
    """Masked if the rule is private, as `decision` is in regression. `confidence` and `risk` are then null."""
    actual: str | None
    action: str | None
    """Null unless the version has bands."""
    risk: float | None


# `trial` is last, so that the CSV columns of earlier releases keep their indices.
_COLUMN_NAMES = [*(name for name in LogLine.model_fields if name != "trial"), "trial"]


def search_decisions(
    store: Store, model_cache: ModelCache, query: LogQuery, limit: int
) -> tuple[list[JsonObject], int | None]:
    """Return one page of matching decisions, newest first. It ends early if its records reach `MAX_PAGE_BYTES`.

    Returns:
        The decisions in the shape of `LogLine`, and the `query.before` of the next page, or None after the last page.

    Raises:
        ForbiddenError: If `query.rule` or `query.decision` would identify a private rule.
    """
    _check_filters(store, model_cache, query)
    private_fields_by_model: dict[str, set[str]] = {}
    models_with_private_target = set()
    excluded_models = []
    with store.begin_transaction() as connection:
        for model_name, settings in load_all_settings(connection).items():
            if not settings.private:
                continue
            private_fields = set(settings.private)
            private_fields_by_model[model_name] = private_fields
            key_names, target_names = list_key_and_target_names(connection, model_name)
            if query.key and key_names & private_fields:  # A match on a private key would confirm its value.
                excluded_models.append(model_name)
            if target_names & private_fields:
                models_with_private_target.add(model_name)
        rows, next_cursor = search_log(
            connection, query, limit, excluded_models, with_trials=True, max_bytes=MAX_PAGE_BYTES
        )

    @cache
    def get_private_rule_ids(model_name: str, version_number: int) -> Collection[str]:
        return find_private_rule_ids(
            model_cache.load(model_name, version_number).engine, private_fields_by_model[model_name]
        )

    lines = []
    for row in rows:
        line = {name: getattr(row, name, None) for name in _COLUMN_NAMES}
        if row.needs_replay:
            with suppress(RecordError):  # The action of the fired rule then stands.
                _, entry = model_cache.load(row.model, row.version).decide(row.record)
                line |= {"action": entry.action, "risk": entry.risk}
            if query.decision and query.decision not in (line["decision"], line["action"]):
                continue
        line["decision_id"] = str(row.id)
        line["record"] = mask_record(row.record, private_fields_by_model.get(row.model, ()))
        if row.actual and row.model in models_with_private_target:
            line["actual"] = MASK
        if row.model in private_fields_by_model and row.rule_id in get_private_rule_ids(row.model, row.version):
            line |= {"rule_id": MASK, "confidence": None, "risk": None}
            if model_cache.load(row.model, row.version).engine.schema.is_regression:
                line["decision"] = MASK
        lines.append(line)
    return lines, next_cursor


def _check_filters(store: Store, model_cache: ModelCache, query: LogQuery) -> None:
    _check_rule_filter(store, model_cache, query)
    _check_decision_filter(store, model_cache, query)


def _check_decision_filter(store: Store, model_cache: ModelCache, query: LogQuery) -> None:
    """Raise ForbiddenError if `query.decision` is a number, and `query` covers private regression rules."""
    try:
        float(query.decision or "")
    except ValueError:
        return
    with store.begin_transaction() as connection:
        versions_to_check = [
            (model_name, version_number, settings.private)
            for model_name, settings in load_all_settings(connection).items()
            if settings.private and (query.model or model_name) == model_name
            for version_number in range(1, count_versions(connection, model_name) + 1)
            if query.version in (None, version_number)
            and find_version(connection, model_name, version_number).schema.is_regression
        ]
    for model_name, version_number, private_fields in versions_to_check:
        if find_private_rule_ids(model_cache.load(model_name, version_number).engine, private_fields):
            raise ForbiddenError(
                f'A predicted number can identify a private rule in version {version_number} of "{model_name}", '
                "so the log cannot be searched by it. Search by an action, or select another model."
            )


def _check_rule_filter(store: Store, model_cache: ModelCache, query: LogQuery) -> None:
    """Raise ForbiddenError if `query` selects the decisions of a rule that is private in any version that it covers."""
    if not query.rule:
        return
    with store.begin_transaction() as connection:
        versions_to_check = [
            (model_name, version_number, settings.private)
            for model_name, settings in load_all_settings(connection).items()
            if settings.private and (query.model or model_name) == model_name
            for version_number in find_versions_with_rule(connection, model_name, query.rule)
            if query.version in (None, version_number)
        ]
    for model_name, version_number, private_fields in versions_to_check:
        if query.rule in find_private_rule_ids(model_cache.load(model_name, version_number).engine, private_fields):
            raise ForbiddenError(
                f'Rule {query.rule} depends on a private field in version {version_number} of "{model_name}", '
                "so the log cannot be searched by it."
            )


def iterate_decision_pages(
    store: Store, model_cache: ModelCache, query: LogQuery, page_size: int = LOG_PAGE_SIZE
) -> Iterator[list[JsonObject]]:
    """Yield all matching decisions in pages, newest first. No transaction stays open between pages."""
    while True:
        lines, next_cursor = search_decisions(store, model_cache, query, page_size)
        yield lines
        if next_cursor is None:
            return
        query = query.model_copy(update={"before": next_cursor})


def iterate_logged_rows(store: Store, query: LogQuery) -> Iterator[Any]:
    """Yield the matching rows unmasked and without trials, newest first, so that their records can be decided again."""
    while True:
        with store.begin_transaction() as connection:
            rows, next_cursor = search_log(connection, query, LOG_PAGE_SIZE)
        yield from rows
        if next_cursor is None:
            return
        query = query.model_copy(update={"before": next_cursor})


def export_decisions(store: Store, model_cache: ModelCache, query: LogQuery, log_format: LogFormat) -> Iterator[bytes]:
    """Return the matching decisions as chunks of a JSON Lines or CSV file.

    An unknown model or a private rule raises before the first chunk, so that an empty file is not taken for a backup.
    """
    if query.model:
        with store.begin_transaction() as connection:
            check_model_exists(connection, query.model)
    _check_filters(store, model_cache, query)
    pages = iterate_decision_pages(store, model_cache, query)
    return _encode_csv(pages) if log_format == "csv" else _encode_json_lines(pages)


def _encode_json_lines(pages: Iterator[list[JsonObject]]) -> Iterator[bytes]:
    for lines in pages:
        yield b"".join(dump_json(line) + b"\n" for line in lines)


def _encode_csv(pages: Iterator[list[JsonObject]]) -> Iterator[bytes]:
    yield format_csv_rows([_COLUMN_NAMES]).encode()
    for lines in pages:
        for line in lines:
            line["decided_at"] = line["decided_at"].isoformat()
            # The record is a single JSON cell, because different models have different fields.
            line["record"] = dump_json(line["record"]).decode()
        yield format_csv_rows(line.values() for line in lines).encode()
