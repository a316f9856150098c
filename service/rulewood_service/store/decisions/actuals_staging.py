"""A temporary database of matched actuals, so that any number of them can be deduplicated in bounded memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple


class StagedActual(NamedTuple):
    """A valid actual that is matched with its decision."""

    decision_id: int
    observed_at: datetime | None
    position: int
    """The zero-based index of the actual in the input."""
    actual: str
    loss: float
    """The 0-1 loss in classification, and the squared error in regression."""


class ActualsStaging:
    """Holds actuals until all of them have been matched. Closing it deletes them."""

    def __init__(self) -> None:
        # An empty path opens a private database that spills to a temporary file when its page cache is full.
        self._connection = sqlite3.connect("")
        self._connection.execute(f"CREATE TABLE actuals ({', '.join(StagedActual._fields)})")

    def add_actuals(self, actuals: Iterable[StagedActual]) -> None:
        """Append `actuals`, whose times must be in UTC."""
        rows = (
            (decision_id, observed_at and observed_at.isoformat(timespec="microseconds"), *other_values)
            for decision_id, observed_at, *other_values in actuals
        )
        self._connection.executemany("INSERT INTO actuals VALUES (?, ?, ?, ?, ?)", rows)

    def iterate_actuals(self) -> Iterator[StagedActual]:
        """Yield the actuals by decision id. A decision's are newest first, and one without a time is the newest."""
        query = "SELECT * FROM actuals ORDER BY decision_id, observed_at DESC NULLS FIRST, position"
        for decision_id, time_text, *other_values in self._connection.execute(query):
            yield StagedActual(decision_id, datetime.fromisoformat(time_text) if time_text else None, *other_values)

    def close(self) -> None:
        """Delete the database."""
        self._connection.close()
