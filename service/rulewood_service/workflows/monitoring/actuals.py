"""Record actuals: the outcomes that were observed after logged decisions."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from itertools import batched, groupby
from operator import attrgetter
from typing import Annotated, Any, Literal, Self

import pydantic

from rulewood.core import (
    Field,
    FieldErrorDetail,
    FrozenModel,
    RecordError,
    RulewoodError,
    Value,
    format_suggestion,
    format_value,
)
from rulewood_service.store.database import Store
from rulewood_service.store.decisions import actuals as actuals_store
from rulewood_service.store.decisions.actuals_staging import ActualsStaging, StagedActual
from rulewood_service.store.timestamps import parse_timestamp
from rulewood_service.store.versions.catalog import count_versions, find_version
from rulewood_service.workflows.decisions.model_cache import format_record_key
from rulewood_service.workflows.monitoring.actuals_matching import DecisionReference, match_decisions

MAX_LISTED_ERRORS = 100
_ACTUALS_PER_TRANSACTION = 500
# The pause between transactions lets the log writer acquire the lock.
_WRITE_PAUSE_SECONDS = 0.01
# A numeric actual that is this many times the training range away is a sentinel value. It is rejected, because it
# would dominate the running totals permanently.
_MAX_DISTANCE_IN_RANGES = 1_000
# The totals include fourth powers of errors, which must not overflow.
_MAX_DISTANCE = 1e70
# A decision id with more digits might not fit a 64-bit integer.
_MAX_ID_DIGITS = 18
# This allows for a local time that is sent without its offset.
_MAX_FUTURE_OFFSET = timedelta(days=1)

type AmbiguityPolicy = Literal["latest", "report", "refuse"]


class Actual(FrozenModel):
    """The observed outcome of one decision, which is identified by either `decision_id` or `key`."""

    model_config = pydantic.ConfigDict(extra="forbid", defer_build=False)

    decision_id: pydantic.StrictInt | str | None = None
    key: Value | Annotated[list[Value | None], pydantic.Field(min_length=1)] | None = None
    """The record's key, which identifies its latest decision before `observed_at`, or else its latest of all."""
    actual: Value | None
    observed_at: str | pydantic.StrictInt | pydantic.StrictFloat | None = None
    """The ISO 8601 date or time, or the Unix time, of the observation. Without an offset, it is in UTC."""

    @pydantic.model_validator(mode="after")
    def _check_exactly_one_identifier(self) -> Self:
        if (self.decision_id is None) == (self.key is None):
            raise ValueError("Give either decision_id or key")
        return self


class Refused(FrozenModel):
    """An actual that was not recorded, and the reason."""

    position: int
    """The zero-based index of the actual in the input."""
    message: str
    field: str | None = None
    """The invalid field, if it is not `actual`."""


class Recorded(FrozenModel):
    """The number of submitted actuals with each result."""

    recorded: int = 0
    """Actuals that were new or that corrected an earlier one."""
    unchanged: int = 0
    """Actuals that were recorded already, or that a later observation for the same decision supersedes."""
    unmatched: int = 0
    """Actuals for which the log has no decision or, in a batch, several that fit."""
    unreadable: int = 0
    errors: list[Refused] = []  # noqa: RUF012
    """The first 100 unmatched or unreadable actuals."""


def record_actuals(
    store: Store,
    model_name: str,
    actuals: Iterable[Actual],
    author: str,
    *,
    ambiguity_policy: AmbiguityPolicy = "latest",
) -> Recorded:
    """Match actuals with logged decisions and store them. An invalid actual is reported, and does not stop the others.

    Nothing is stored until `actuals` is exhausted. Each decision then gets the actual that was observed last.

    A key without `observed_at` identifies its latest decision. If `ambiguity_policy` is "report", it is instead
    unmatched if several of its decisions have no actual.

    Raises:
        RulewoodError: The policy is "refuse", and a key without `observed_at` has several decisions or outcomes.
    """
    with closing(ActualsStaging()) as staging:
        recorder = _ActualsRecorder(store, model_name, staging, ambiguity_policy)
        for chunk in batched(enumerate(actuals), _ACTUALS_PER_TRANSACTION, strict=False):
            recorder.stage_chunk(chunk)
        if ambiguity_policy == "refuse":
            recorder.check_one_outcome_per_decision()
        return recorder.store_actuals(author)


class _ActualsRecorder:
    """Matches and validates a stream of actuals, then stores them in small transactions, and counts the results."""

    def __init__(
        self, store: Store, model_name: str, staging: ActualsStaging, ambiguity_policy: AmbiguityPolicy
    ) -> None:
        self._store = store
        self._model_name = model_name
        self._staging = staging
        self._ambiguity_policy = ambiguity_policy
        with store.begin_transaction() as connection:
            self._latest_version = count_versions(connection, model_name)
        self._target_by_version: dict[int, Field] = {}
        self._input_count = 0
        self._error_counts = {"unmatched": 0, "unreadable": 0}
        self._errors: list[Refused] = []

    def stage_chunk(self, chunk: Sequence[tuple[int, Actual]]) -> None:
        """Stage the valid actuals among (position, actual) pairs, and count the others."""
        self._input_count += len(chunk)
        references = {}
        for position, actual in chunk:
            try:
                references[position] = _build_reference(actual)
            except RecordError as error:
                [(field_name, message)] = error.faults
                self._add_error("unreadable", position, message, field_name)
            except RulewoodError as error:
                self._add_error("unreadable", position, str(error))
        with self._store.begin_transaction() as connection:
            matches = match_decisions(connection, self._model_name, list(references.values()))

        actuals_by_position = dict(chunk)
        staged_actuals = []
        for (position, reference), match in zip(references.items(), matches, strict=True):
            if match.candidate_count > 1 and self._ambiguity_policy == "refuse":
                raise _build_ambiguity_error(f"Actual {position + 1:,} has a key with several logged decisions")
            if match.pending_count > 1 and self._ambiguity_policy == "report":
                message = (
                    f"The key has {match.pending_count:,} decisions without an actual. Give observed_at or decision_id."
                )
                self._add_error("unmatched", position, message, "observed_at")
                continue
            try:
                actual_text, loss = self._validate_actual(actuals_by_position[position], match.decision)
            except RulewoodError as error:
                self._add_error("unmatched" if match.decision is None else "unreadable", position, str(error))
            else:
                staged_actuals.append(
                    StagedActual(match.decision.id, reference.observed_at, position, actual_text, loss)
                )
        self._staging.add_actuals(staged_actuals)

    def check_one_outcome_per_decision(self) -> None:
        for first, actual in self._iterate_with_simultaneous():
            if actual.actual != first.actual:
                raise _build_ambiguity_error(
                    f"Actuals {first.position + 1:,} and {actual.position + 1:,} differ but have the same key"
                )

    def store_actuals(self, author: str) -> Recorded:
        recorded_count = 0
        for index, chunk in enumerate(batched(self._iterate_latest_actuals(), _ACTUALS_PER_TRANSACTION, strict=False)):
            if index:
                time.sleep(_WRITE_PAUSE_SECONDS)
            with self._store.begin_transaction() as connection:
                recorded_count += actuals_store.record_actuals(connection, self._model_name, chunk, author)
        unchanged_count = self._input_count - recorded_count - sum(self._error_counts.values())
        errors = sorted(self._errors, key=attrgetter("position"))
        return Recorded(recorded=recorded_count, unchanged=unchanged_count, **self._error_counts, errors=errors)

    def _iterate_with_simultaneous(self) -> Iterator[tuple[StagedActual, StagedActual]]:
        """Yield (first, actual) for each staged actual, where `first` is the first with the same decision and time."""
        for _, actuals in groupby(self._staging.iterate_actuals(), attrgetter("decision_id", "observed_at")):
            first = None
            for actual in actuals:
                first = first or actual
                yield first, actual

    def _iterate_latest_actuals(self) -> Iterator[StagedActual]:
        """Yield the latest actual of each decision, and report those that contradict another with the same time."""
        previous_id = 0
        for first, actual in self._iterate_with_simultaneous():
            if actual.actual != first.actual:
                message = f"Decision {actual.decision_id} is given two different actuals. The first stands."
                self._add_error("unreadable", actual.position, message)
            elif actual.decision_id != previous_id:
                yield actual
            previous_id = actual.decision_id

    def _add_error(self, kind: str, position: int, message: str, field_name: str | None = None) -> None:
        self._error_counts[kind] += 1
        if len(self._errors) < MAX_LISTED_ERRORS:
            self._errors.append(Refused(position=position, message=message, field=field_name))

    def _validate_actual(self, actual: Actual, decision: Any) -> tuple[str, float]:
        """Return the result of `_score_actual`, or raise RulewoodError if the actual is unmatched or invalid."""
        if decision is None:
            criterion = "with that id" if actual.key is None else "on a record with that key"
            if actual.key is not None and actual.observed_at:
                criterion += " before the time of the observation"
            raise RulewoodError(f'The log has no decision of "{self._model_name}" {criterion}.')
        if decision.trial:
            raise RulewoodError(f"Decision {decision.id} is a trial, and a trial takes no actual.")
        target = self._load_target(decision.version)
        latest_target = self._load_target(self._latest_version)
        return _score_actual(decision, actual.actual, target, latest_target)

    def _load_target(self, version_number: int) -> Field:
        if version_number not in self._target_by_version:
            with self._store.begin_transaction() as connection:
                version = find_version(connection, self._model_name, version_number)
            self._target_by_version[version_number] = version.schema.target
        return self._target_by_version[version_number]


def _build_ambiguity_error(cause: str) -> RulewoodError:
    return RulewoodError(
        f"{cause}, so the import is ambiguous and nothing was stored. Pass --observed-at with the column of the times "
        "at which the outcomes were observed, or identify the decisions by a column decision_id."
    )


def _build_reference(actual: Actual) -> DecisionReference:
    return DecisionReference(_parse_decision_id(actual), _format_actual_key(actual), _parse_observed_at(actual))


def _parse_observed_at(actual: Actual) -> datetime | None:
    if actual.observed_at is None:
        return None
    try:
        observed_at = parse_timestamp(actual.observed_at)
        if observed_at > datetime.now(UTC) + _MAX_FUTURE_OFFSET:
            raise ValueError("It is more than a day in the future.")
    except ValueError as error:
        message = f'"observed_at" cannot be "{str(actual.observed_at)[:60]}". {error}'
        raise RecordError([FieldErrorDetail("observed_at", message)]) from None
    return observed_at


def _parse_decision_id(actual: Actual) -> int:
    """Return the actual's decision id, or 0, which matches no decision, if it is absent or malformed."""
    text = str(actual.decision_id).strip()
    is_valid = text.isascii() and text.isdigit() and len(text) <= _MAX_ID_DIGITS
    return int(text) if is_valid else 0


def _format_actual_key(actual: Actual) -> str:
    """Return the actual's record key as the log stores it, or an empty string if it has none."""
    key_values = actual.key if isinstance(actual.key, list) else [actual.key]
    return format_record_key(key_values) or ""


def _score_actual(decision: Any, value: Value | None, target: Field, latest_target: Field) -> tuple[str, float]:
    """Return the actual in canonical text with the decision's loss: 0 or 1, or the squared error in regression.

    A class that the deciding version's `target` lacks is accepted if `latest_target` has it.
    """
    candidate_targets = (target, latest_target) if target.kind == latest_target.kind else (target,)
    for field in candidate_targets:
        with suppress(ValueError):
            encoded_value = field.encode_value(value)
            if encoded_value is None or not _is_plausible(encoded_value, field):
                continue
            text = format_value(field.decode_value(encoded_value))
            if field.categories:
                loss = float(text != decision.decision)
            else:
                loss = (encoded_value - float(decision.decision)) ** 2
            return text, loss

    value_text = "" if value is None else format_value(value)[:60]
    if target.categories:
        suggestion = format_suggestion(value_text, map(format_value, latest_target.categories))
    else:
        suggestion = "Give a number that it could be."
    raise RulewoodError(f'"{target.name}" cannot be "{value_text}". {suggestion}')


def _is_plausible(encoded_value: float, target: Field) -> bool:
    if target.categories:
        return True
    low = target.low or 0
    high = target.high or 0
    return abs(encoded_value - low) < min(_MAX_DISTANCE_IN_RANGES * (high - low), _MAX_DISTANCE)
