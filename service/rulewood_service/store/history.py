"""Each model's live version, and the audit trail of its promotions and reviews."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Literal

import sqlalchemy as sa

from rulewood.core import FrozenModel
from rulewood_service.store.database import build_upsert
from rulewood_service.store.tables import models, promotions, reviews

PromotionAction = Literal["promote", "rollback"]
ReviewVerdict = Literal["approved", "rejected"]


class Promotion(FrozenModel):
    """A change of a model's live version."""

    model: str
    version: int
    action: PromotionAction
    made_at: datetime
    made_by: str
    reason: str


class Review(FrozenModel):
    """An approval or rejection of a version."""

    model: str
    version: int
    verdict: ReviewVerdict
    made_at: datetime
    made_by: str
    reason: str


def get_live_versions(connection: sa.Connection) -> dict[str, int]:
    """Return the number of each model's live version, by model name."""
    return {row.name: row.live_version for row in connection.execute(models.select())}


def load_released_versions(connection: sa.Connection) -> dict[str, frozenset[int]]:
    """Return the numbers of the versions that have been live and are not rejected, by model name."""
    latest_review_ids = sa.select(sa.func.max(reviews.c.id)).group_by(reviews.c.model, reviews.c.version)
    rejected = sa.select(reviews.c.model, reviews.c.version).where(
        reviews.c.id.in_(latest_review_ids), reviews.c.verdict == "rejected"
    )
    promoted = sa.select(promotions.c.model, promotions.c.version)
    numbers_by_model = defaultdict(set)
    for model, number in connection.execute(promoted.except_(rejected)):
        numbers_by_model[model].add(number)
    return {model: frozenset(numbers) for model, numbers in numbers_by_model.items()}


def lock_model(connection: sa.Connection, model: str, *, create: bool = False) -> None:
    """Block other writers to `model` until the transaction ends. With `create`, insert the model if it is new.

    The lock is taken by an UPDATE that changes nothing, which works on both SQLite and PostgreSQL.
    """
    if create:
        insert = build_upsert(connection, models).values(name=model, live_version=1, created_at=datetime.now(UTC))
        connection.execute(insert.on_conflict_do_nothing())
    connection.execute(models.update().filter_by(name=model).values(live_version=models.c.live_version))


def record_promotion(
    connection: sa.Connection, model: str, version: int, action: PromotionAction, author: str, reason: str
) -> Promotion:
    """Make `version` live, and append the change to the model's history."""
    now = datetime.now(UTC)
    promotion = Promotion(model=model, version=version, action=action, made_at=now, made_by=author, reason=reason)
    connection.execute(models.update().filter_by(name=model).values(live_version=version))
    connection.execute(promotions.insert().values(promotion.model_dump()))
    return promotion


def load_promotions(connection: sa.Connection, model: str) -> list[Promotion]:
    """Return the promotions and rollbacks of `model`, oldest first."""
    rows = connection.execute(promotions.select().filter_by(model=model).order_by(promotions.c.id))
    return [Promotion.model_validate(row) for row in rows.mappings()]


def load_reviews(connection: sa.Connection, model: str) -> list[Review]:
    """Return the reviews of all versions of `model`, oldest first."""
    rows = connection.execute(reviews.select().filter_by(model=model).order_by(reviews.c.id))
    return [Review.model_validate(row) for row in rows.mappings()]


def record_review(connection: sa.Connection, review: Review) -> None:
    """Append a review. The latest review of a version determines its verdict."""
    connection.execute(reviews.insert().values(review.model_dump()))
