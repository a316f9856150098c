"""Parse the times that users give to search the history and the decision log, and to date actuals."""

import re
from datetime import UTC, datetime
from typing import Annotated

from pydantic import BeforeValidator
from pydantic_core import PydanticCustomError

_YEAR_OR_MONTH_PATTERN = re.compile(r"(?P<year>\d{4})(-(?P<month>\d\d))?", re.ASCII)
# Shorter numbers are times before March 1973, so they are more likely to be mistyped dates.
_UNIX_SECONDS_PATTERN = re.compile(r"\d{9,10}(\.\d+)?", re.ASCII)
_UNIX_MILLISECONDS_PATTERN = re.compile(r"\d{12,13}", re.ASCII)
# A calendar or week date in any form that `datetime.fromisoformat` accepts, then a separator and hour 24.
_HOUR_24_PATTERN = re.compile(r"\d{4}-?(\d\d-?\d\d|W\d\d(-?\d)?)\D24")


def parse_timestamp(value: object) -> datetime:
    """Return an ISO 8601 date or time, or a Unix time, in UTC. A time without an offset is in UTC.

    Raises:
        ValueError: `value` has another format, or its year is out of range.
    """
    text = str(value).strip()
    if _UNIX_SECONDS_PATTERN.fullmatch(text):
        return datetime.fromtimestamp(float(text), UTC)
    if _UNIX_MILLISECONDS_PATTERN.fullmatch(text):
        return datetime.fromtimestamp(int(text) / 1000, UTC)
    if _HOUR_24_PATTERN.match(text):  # It is refused in records too.
        raise ValueError("Hours run from 00 to 23.")
    try:
        timestamp = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("Give a date or time such as 2025-03-01 or 2025-03-01T09:30:00+01:00.") from None
    if not 1900 < timestamp.year < 9000:
        raise ValueError("The year must be after 1900 and before 9000.")
    return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def _parse_time_bound(value: object) -> datetime:
    """Parse like `parse_timestamp`, but also accept a year or a month, which means its first day."""
    if match := _YEAR_OR_MONTH_PATTERN.fullmatch(str(value).strip()):
        value = f"{match['year']}-{match['month'] or '01'}-01"
    try:
        return parse_timestamp(value)
    except ValueError as error:
        # Unlike a ValueError, this is reported with the option's name and value.
        raise PydanticCustomError("time_bound", str(error).removesuffix(".")) from None


TimeBound = Annotated[datetime, BeforeValidator(_parse_time_bound)]
