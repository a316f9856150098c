"""The JSON export: a serialized rule set, together with everything else that the store holds about its version."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import AfterValidator, ConfigDict

from rulewood.core import FrozenModel
from rulewood.evaluation import format_timestamp
from rulewood.export import ExportContext, RuleSetDocument
from rulewood_service.sources.layout import SourceLayout
from rulewood_service.spec import Spec
from rulewood_service.store import history
from rulewood_service.store.annotations import Remark, load_model_annotations
from rulewood_service.store.history import Promotion, Review
from rulewood_service.store.settings import Settings, load_settings
from rulewood_service.store.versions.catalog import StoredVersion, VersionSummary
from rulewood_service.store.versions.training_sets import TrainingSet, load_training_set
from rulewood_service.workflows.registry.rule_sql import load_source_layout

_PROMOTION_ACTION_TEXTS = {"promote": "put live", "rollback": "put back live"}


def _convert_timestamps_to_utc(record: FrozenModel) -> FrozenModel:
    """Return a copy of `record` with its timestamps in UTC, because SQLite would drop any other offset."""
    timestamps = {name: value for name, value in record if isinstance(value, datetime)}
    if any(timestamp.tzinfo is None for timestamp in timestamps.values()):
        raise ValueError("a time needs an offset, or Z for UTC")
    return record.model_copy(update={name: timestamp.astimezone(UTC) for name, timestamp in timestamps.items()})


_UTC_VALIDATOR = AfterValidator(_convert_timestamps_to_utc)


class Stored(FrozenModel):
    """The metadata that the exporting store held about the version."""

    summary: Annotated[VersionSummary, _UTC_VALIDATOR]
    spec: Spec
    source_layout: SourceLayout | None = None
    """The facts about the source from which the rules' SQL is generated. Formats 1 and 2 have none."""
    settings: Settings
    remarks: list[Annotated[Remark, _UTC_VALIDATOR]]
    """The annotations of this version's rules, oldest first."""
    reviews: list[Annotated[Review, _UTC_VALIDATOR]]
    promotions: list[Annotated[Promotion, _UTC_VALIDATOR]]
    training_set: TrainingSet | None = None
    """The summary of the training rows, which is the baseline for drift detection and retraining."""


class Bundle(RuleSetDocument):
    """A rule set, as `rulewood export --format json` and `RuleSet.save` write it."""

    model_config = ConfigDict(title="Rulewood rule set")

    stored: Stored | None = None
    """Absent if the rule set was saved from Python and not exported from a store."""


def build_bundle(connection: sa.Connection, version: StoredVersion, context: ExportContext) -> Bundle:
    """Return the JSON export of `version`, whose rules are in `context`."""
    model_name = version.summary.model
    rule_ids = {rule.id for rule in context.rules}
    reviews, promotions = load_version_history(connection, version)
    annotations = load_model_annotations(connection, model_name)
    stored = Stored(
        summary=version.summary,
        spec=version.spec,
        source_layout=load_source_layout(connection, version),
        settings=load_settings(connection, model_name),
        remarks=[annotation for annotation in annotations if annotation.rule_id in rule_ids],
        reviews=reviews,
        promotions=promotions,
        training_set=load_training_set(connection, model_name, version.summary.version),
    )
    return Bundle.from_tree_model(
        context.tree_model, context.holdout_counts, context.report, context.rules, stored=stored
    )


def load_version_history(connection: sa.Connection, version: StoredVersion) -> tuple[list[Review], list[Promotion]]:
    """Return the reviews and the promotions of one version, oldest first."""
    summary = version.summary
    reviews = history.load_reviews(connection, summary.model)
    promotions = history.load_promotions(connection, summary.model)
    return (
        [review for review in reviews if review.version == summary.version],
        [promotion for promotion in promotions if promotion.version == summary.version],
    )


def format_approval_history(
    reviews: Sequence[Review], promotions: Sequence[Promotion]
) -> list[tuple[str, str, str, str]]:
    """Return (timestamp, author, action, reason) for each review and promotion, oldest first."""
    events: list[tuple[datetime, str, str, str]] = [
        (review.made_at, review.made_by, review.verdict, review.reason) for review in reviews
    ]
    events += [
        (promotion.made_at, promotion.made_by, _PROMOTION_ACTION_TEXTS[promotion.action], promotion.reason)
        for promotion in promotions
    ]
    return [(format_timestamp(made_at), author, action, reason) for made_at, author, action, reason in sorted(events)]


def build_export_schema() -> dict[str, Any]:
    """Return the JSON Schema of the JSON export."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Bundle.model_json_schema()}
