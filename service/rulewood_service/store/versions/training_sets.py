"""Summaries of the rows that a version was trained on, for retraining and drift detection."""

import sqlalchemy as sa
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from rulewood.core import FrozenModel
from rulewood.evaluation import DataProfile, Histogram
from rulewood_service.store.tables import versions


class TrainingSet(FrozenModel):
    """The fingerprint and distribution of a version's training rows."""

    fingerprint: str
    histograms: list[Histogram]
    lots: list[float]
    """Split hashes of the rows that this or an earlier version trained on when the table was too small to split."""
    data_profile: DataProfile | None = None
    """What retraining compares the source's rows with. Null in older versions."""
    row_signatures: SkipJsonSchema[bytes | None] = Field(default=None, exclude=True, repr=False)
    """Set only between training and saving. It has a column of its own, and is not exported."""


def load_training_set(connection: sa.Connection, model: str, number: int) -> TrainingSet | None:
    """Return the summary for version `number`, or None if it was trained elsewhere or before store format 0002."""
    query = sa.select(versions.c.fingerprint, versions.c.training_set).filter_by(model=model, number=number)
    fingerprint, summary = connection.execute(query).one()
    return TrainingSet(fingerprint=fingerprint, **summary) if fingerprint else None


def find_versions_by_fingerprint(
    connection: sa.Connection, model: str, fingerprint: str, min_version: int
) -> list[int]:
    """Return the numbers, from `min_version` upwards, of the versions whose training rows have `fingerprint`."""
    query = sa.select(versions.c.number).filter_by(model=model, fingerprint=fingerprint)
    query = query.where(versions.c.number >= min_version).order_by(versions.c.number)
    return list(connection.scalars(query))
