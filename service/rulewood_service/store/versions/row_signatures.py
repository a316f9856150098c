"""The stored signatures of a version's training rows."""

from datetime import datetime

import sqlalchemy as sa

from rulewood_service.store.tables import versions


def load_row_signatures(connection: sa.Connection, model: str, number: int) -> tuple[bytes, datetime]:
    """Return the signatures for version `number`, which are empty if it has none, and the time of its training.

    An edit stores no signatures, and has those of the version that it is based on.
    """
    query = sa.select(*versions.c["row_signatures", "created_at", "based_on"]).filter_by(model=model)
    row = connection.execute(query.filter_by(number=number)).one()
    while row.based_on and row.row_signatures is None:
        row = connection.execute(query.filter_by(number=row.based_on)).one()
    return row.row_signatures or b"", row.created_at
