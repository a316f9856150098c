"""Key-value state that belongs to the whole store and not to one model."""

from typing import Literal, NamedTuple

import sqlalchemy as sa

from rulewood_service.store.database import build_upsert
from rulewood_service.store.tables import state

# "counted_to" is the aggregation watermark: the highest decision id that the aggregates include.
type StateName = Literal["counted_to", "capacity", "webhook_url", "webhook_secret"]


class StateValue(NamedTuple):
    """A value of the state table, which is either a number or text."""

    number: int | None = None
    text: str | None = None


def get_state(connection: sa.Connection, name: StateName) -> StateValue:
    """Return the value of `name`. Both attributes are None if it has never been set."""
    query = sa.select(state.c.number, state.c.text).filter_by(name=name)
    row = connection.execute(query).first()
    return StateValue() if row is None else StateValue(row.number, row.text)


def set_state(connection: sa.Connection, name: StateName, number: int | None = None, text: str | None = None) -> None:
    """Insert or replace the value of `name`."""
    values = {"number": number, "text": text}
    insert = build_upsert(connection, state).values(name=name, **values)
    connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=values))
