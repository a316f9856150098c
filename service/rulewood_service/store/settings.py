"""Per-model settings, which apply whichever version is live."""

from datetime import UTC, datetime
from typing import Annotated, Literal

import sqlalchemy as sa
from pydantic import ConfigDict, Field

from rulewood.core import FrozenModel
from rulewood_service.store.tables import settings

# PostgreSQL cannot store the null character in text.
BoundedText = Annotated[str, Field(max_length=4_000, pattern=r"^[^\x00]*$")]
UnitInterval = Annotated[float, Field(ge=0, le=1)]


class Settings(FrozenModel):
    """The settings of a model, which apply to all its versions."""

    # FastAPI warns about a request body whose schema is deferred.
    model_config = ConfigDict(extra="forbid", defer_build=False)

    labels: dict[str, BoundedText] = {}  # noqa: RUF012
    """For each field, the text of a reason that is based on that field."""
    fixed: tuple[str, ...] = ()
    """Immutable fields, which an explanation never suggests changing."""
    private: tuple[str, ...] = ()
    """Source columns whose values are masked in the log, reports, sample rows and errors. Admins only."""
    needs_approval: bool = False
    """Whether someone other than its author must approve a version before it goes live. Admins only."""
    schedule: BoundedText | None = None
    """When to retrain: a cron expression with five fields, in UTC."""
    retrain_on_drift: bool = False
    """Whether a drift alert starts a retraining job."""
    promotion: Literal["manual", "automatic"] = "manual"
    """Whether a retrained version goes live automatically when it passes the promotion gate. Admins only."""
    tolerance: UnitInterval | None = None
    """The largest loss in performance that the promotion gate accepts. Admins only.

    The default is 0.005 of accuracy or AUC, or 2% of the cost or error.
    """
    max_changed: UnitInterval = 0.1
    """The largest fraction of decisions that a candidate may change. Admins only."""
    max_recall_drop: UnitInterval = 0.05
    """The largest allowed decrease in the recall of any class. Admins only."""
    retention_days: Annotated[int, Field(ge=1, le=36_500)] | None = None
    """The age in days at which logged decisions are deleted. By default, they are kept forever. Admins only."""


class SettingsRevision(FrozenModel):
    """The settings of a model as someone saved them."""

    made_at: datetime
    made_by: str
    settings: Settings


ADMIN_ONLY_SETTINGS = {
    "private",
    "needs_approval",
    "promotion",
    "tolerance",
    "max_changed",
    "max_recall_drop",
    "retention_days",
}

# This query is built once, because every explanation runs it.
_SELECT_LATEST_SETTINGS = (
    sa.select(settings.c.settings).filter_by(model=sa.bindparam("model_name")).order_by(settings.c.id.desc()).limit(1)
)


def load_all_settings(connection: sa.Connection) -> dict[str, Settings]:
    """Return the current settings by model name. Models whose settings were never changed are omitted."""
    latest_ids = sa.select(sa.func.max(settings.c.id)).group_by(settings.c.model)
    rows = connection.execute(settings.select().where(settings.c.id.in_(latest_ids)))
    return {row.model: Settings.model_validate(row.settings) for row in rows}


def load_settings(connection: sa.Connection, model: str) -> Settings:
    """Return the current settings of `model`, or the defaults if they were never changed."""
    values = connection.scalar(_SELECT_LATEST_SETTINGS, {"model_name": model})
    return Settings.model_validate(values or {})


def load_settings_history(connection: sa.Connection, model: str) -> list[SettingsRevision]:
    """Return every saved revision of the settings of `model`, oldest first."""
    rows = connection.execute(settings.select().filter_by(model=model).order_by(settings.c.id))
    return [SettingsRevision.model_validate(row) for row in rows.mappings()]


def record_settings(connection: sa.Connection, model: str, new_settings: Settings, author: str) -> None:
    """Make `new_settings` current. Earlier settings remain in the table as history."""
    insert = settings.insert().values(
        model=model, made_at=datetime.now(UTC), made_by=author, settings=new_settings.model_dump()
    )
    connection.execute(insert)
