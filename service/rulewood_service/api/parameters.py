"""Query parameters that several routes share."""

from typing import Annotated

from fastapi import Query

MAX_OFFSET = 2**31 - 1
MAX_PAGE_SIZE = 10_000
DEFAULT_PAGE_SIZE = 100

VersionParam = Annotated[int | None, Query(description="The version to use. By default, the live version.")]
OffsetParam = Annotated[int, Query(ge=0, le=MAX_OFFSET, description="The number of items to skip.")]
LimitParam = Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE, description="The maximum number of items to return.")]
