"""Find and list models and versions."""

import re
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from rulewood.core import FrozenModel, Schema, format_suggestion
from rulewood.model import Calibration
from rulewood_service.errors import NotFoundError
from rulewood_service.spec import Spec
from rulewood_service.store.history import ReviewVerdict, get_live_versions
from rulewood_service.store.tables import jobs, models, promotions, reviews, rules, versions

MODEL_NAME_PATTERN = re.compile(r"\w[\w.-]{0,99}")
_RULE_ID_PATTERN = re.compile(r"[0-9a-f]{12}")
_MAX_VERSION_NUMBER = 2**31 - 1


class VersionSummary(FrozenModel):
    """The metadata and main metrics of a version."""

    model: str
    version: int
    live: bool
    created_at: datetime
    created_by: str
    based_on: int | None
    """The version that this one is an edit of."""
    note: str | None
    verdict: ReviewVerdict | None
    """The verdict of the latest review."""
    target: str
    rules: int
    training_rows: int
    holdout_rows: int
    measured_by: str
    """How the metrics were measured. Those of different methods cannot be compared."""
    auc: float | None = None
    """The area under the ROC curve, for a model with two classes."""
    accuracy: float | None
    baseline: float | None
    rmse: float | None
    """The root mean squared error. In regression, it replaces `accuracy` and `baseline`."""


class ModelSummary(FrozenModel):
    """A model, with the main metrics of its live version."""

    name: str
    live_version: int
    latest_version: int
    target: str
    rules: int
    measured_by: str
    """How the metrics were measured. Those of different methods cannot be compared."""
    auc: float | None = None
    """The area under the ROC curve, for a model with two classes."""
    accuracy: float | None
    baseline: float | None
    rmse: float | None
    """The root mean squared error. In regression, it replaces `accuracy` and `baseline`."""


class StoredVersion(NamedTuple):
    """A version without its rules. `id` is its primary key in the store, and not its number."""

    id: int
    summary: VersionSummary
    spec: Spec
    schema: Schema
    calibration: Calibration


_LATEST_VERDICT = (
    sa.select(reviews.c.verdict)
    .where(reviews.c.model == versions.c.model, reviews.c.version == versions.c.number)
    .order_by(reviews.c.id.desc())
    .limit(1)
    .scalar_subquery()
)
_IS_LIVE = versions.c.number == models.c.live_version
_HAS_TWO_CLASSES = versions.c.report["evaluation", "classes", 2, "rows"].as_integer().is_(None)
_AUC = sa.case((_HAS_TWO_CLASSES, versions.c.report["evaluation", "auc"].as_float()))
_SELECT_SUMMARIES = sa.select(
    _AUC.label("auc"),
    _LATEST_VERDICT.label("verdict"),
    versions.c.number.label("version"),
    _IS_LIVE.label("live"),
    *(column for column in versions.c if column.name in VersionSummary.model_fields),
).join_from(versions, models)


def find_version(connection: sa.Connection, model: str, number: int | None = None) -> StoredVersion:
    """Return version `number` of `model`, by default the live version, or raise `NotFoundError`."""
    row = None
    # The database would reject a name with a null character, or a number that overflows its column.
    if MODEL_NAME_PATTERN.fullmatch(model) and abs(number or 0) <= _MAX_VERSION_NUMBER:
        version_filter = _IS_LIVE if number is None else versions.c.number == number
        query = _SELECT_SUMMARIES.add_columns(versions.c.id, versions.c.spec, versions.c.schema, versions.c.calibration)
        row = connection.execute(query.where(models.c.name == model, version_filter)).first()
    if row is None:
        version_count = count_versions(connection, model)
        available = "only version 1" if version_count == 1 else f"versions 1 to {version_count}"
        raise NotFoundError(f'Model "{model}" has no version {number}; it has {available}.')
    summary = VersionSummary.model_validate(row._mapping)
    calibration = Calibration.model_validate(row.calibration or {})
    schema = Schema.model_validate(row.schema)
    # The specs of earlier releases, and of rule sets that were published from Python, have no target kind.
    spec = Spec.model_validate(row.spec).record_target_kind(schema)
    return StoredVersion(row.id, summary, spec, schema, calibration)


def find_latest_version(
    connection: sa.Connection,
    model: str,
    exclude_job_candidates: bool = True,
    before_version: int = _MAX_VERSION_NUMBER,
) -> VersionSummary | None:
    """Return the newest version that is either live, or pending: not rejected and never promoted.

    Args:
        connection: A connection to the store.
        model: The model's name.
        exclude_job_candidates: Whether to ignore retrained versions that await review. They contain no manual edits
            and are soon superseded.
        before_version: An exclusive upper bound on the version number.
    """
    promoted_numbers = sa.select(promotions.c.version).filter_by(model=model)
    is_pending = _LATEST_VERDICT.is_distinct_from("rejected") & versions.c.number.not_in(promoted_numbers)
    if exclude_job_candidates:
        candidate_numbers = sa.select(jobs.c.version).filter_by(model=model, status="awaiting_review")
        is_pending &= versions.c.number.not_in(candidate_numbers)
    query = _SELECT_SUMMARIES.where(models.c.name == model, is_pending | _IS_LIVE, versions.c.number < before_version)
    query = query.order_by(versions.c.number.desc()).limit(1)
    row = connection.execute(query).mappings().first()
    return None if row is None else VersionSummary.model_validate(row)


def count_versions(connection: sa.Connection, model: str) -> int:
    """Return the number of versions of `model`, or raise `NotFoundError` if there is no such model."""
    if MODEL_NAME_PATTERN.fullmatch(model):
        version_count = connection.scalar(sa.select(sa.func.count()).where(versions.c.model == model))
        if version_count:
            return version_count
    truncated_name = model[:100]
    suggestion = format_suggestion(truncated_name, sorted(get_live_versions(connection)))
    raise NotFoundError(f'There is no model "{truncated_name}". {suggestion}')


def check_model_exists(connection: sa.Connection, model: str) -> None:
    """Raise `NotFoundError` unless the store has a model with this name."""
    count_versions(connection, model)


def list_versions(connection: sa.Connection, model: str, offset: int, limit: int | None) -> list[VersionSummary]:
    """Return a page of the versions of `model`, oldest first."""
    query = _SELECT_SUMMARIES.where(models.c.name == model).order_by(versions.c.number).offset(offset).limit(limit)
    return [VersionSummary.model_validate(row) for row in connection.execute(query).mappings()]


def list_models(connection: sa.Connection, offset: int, limit: int | None) -> list[ModelSummary]:
    """Return a page of models, in order of name."""
    all_versions = versions.alias()
    latest_number = sa.select(sa.func.max(all_versions.c.number)).where(all_versions.c.model == models.c.name)
    query = _SELECT_SUMMARIES.add_columns(
        models.c.name, models.c.live_version, latest_number.scalar_subquery().label("latest_version")
    )
    query = query.where(_IS_LIVE).order_by(models.c.name).offset(offset).limit(limit)
    return [ModelSummary.model_validate(row) for row in connection.execute(query).mappings()]


def list_field_names(connection: sa.Connection, model: str) -> list[str]:
    """Return the distinct column names of all versions, whatever their roles."""
    check_model_exists(connection, model)
    query = sa.select(versions.c.schema).filter_by(model=model).order_by(versions.c.number.desc())
    names: list[str] = []
    for schema in connection.scalars(query):
        names += [field["name"] for field in schema["fields"]]
        names += schema["key"]
        names.append(schema["target"]["name"])
        names += schema.get("left_out", ())
    return list(dict.fromkeys(names))


def list_key_and_target_names(connection: sa.Connection, model: str) -> tuple[set[str], set[str]]:
    """Return the names of the key columns, and the names of the targets, across all versions of `model`."""
    query = sa.select(versions.c.schema["key"], versions.c.target).filter_by(model=model)
    rows = connection.execute(query).all()
    key_names = {name for key_columns, _ in rows for name in key_columns}
    target_names = {target for _, target in rows}
    return key_names, target_names


def list_training_sources(connection: sa.Connection) -> set[str]:
    """Return the `Spec.source` of every version of every model."""
    return {spec["source"] for spec in connection.scalars(sa.select(versions.c.spec))}


def find_versions_with_rule(connection: sa.Connection, model: str, rule_id: str) -> list[int]:
    """Return the numbers of the versions that contain a rule, in ascending order."""
    if not _RULE_ID_PATTERN.fullmatch(rule_id):
        return []
    query = sa.select(versions.c.number).join(rules).where(versions.c.model == model, rules.c.id == rule_id)
    return list(connection.scalars(query.order_by(versions.c.number)))


def load_report(connection: sa.Connection, version: StoredVersion) -> object:
    """Return the training report of `version` as parsed JSON."""
    return connection.scalar(sa.select(versions.c.report).filter_by(id=version.id))
