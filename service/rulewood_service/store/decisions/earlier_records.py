"""Sample the records that a model's earlier versions decided."""

from collections.abc import Sequence
from datetime import datetime
from random import Random
from typing import Any

import sqlalchemy as sa

from rulewood_service.store.decisions.columns import IS_TRAFFIC, SENT_RECORD
from rulewood_service.store.tables import decisions, hourly_aggregates

# Ids are looked up and not scanned, so this bounds the cost for a model that has a small share of a long log.
_MAX_SAMPLED_IDS = 30_000


def sample_earlier_records(
    connection: sa.Connection, model: str, version: int, since: datetime, sample_size: int
) -> Sequence[Any]:
    """Return about `sample_size` or fewer rows of (record as JSON text, record key), from versions below `version`."""
    hours = hourly_aggregates.c
    totals_query = sa.select(sa.func.min(hours.first_id), sa.func.max(hours.last_id), sa.func.sum(hours.decisions))
    totals_query = totals_query.where(hours.model == model, hours.version < version, hours.hour >= since)
    first_id, last_id, decision_count = connection.execute(totals_query).one()
    if not decision_count or first_id is None:
        return []
    id_range = range(first_id, last_id + 1)
    id_count = min(len(id_range) * sample_size // int(decision_count), len(id_range), _MAX_SAMPLED_IDS)
    sampled_ids = Random(0).sample(id_range, id_count)
    query = sa.select(sa.cast(SENT_RECORD, sa.Text), *decisions.c["record_key", "model", "version"])
    rows = connection.execute(query.where(decisions.c.id.in_(sampled_ids), IS_TRAFFIC))
    # With these conditions in the query, SQLite could scan the model's index instead of looking up the ids.
    return [row[:2] for row in rows if row.model == model and row.version < version]
