"""The limits on how long an operation waits for the store."""

from contextvars import ContextVar

# How long a write waits for a lock that another connection holds.
LOCK_TIMEOUT_SECONDS = 5
# An idle connection that takes longer to answer an empty query is replaced.
PING_TIMEOUT_SECONDS = 2
# The `response_timeout` of statements that do little work, although they may wait for a lock.
SHORT_RESPONSE_TIMEOUT_SECONDS = LOCK_TIMEOUT_SECONDS + 2

# The seconds to wait for each response of a PostgreSQL store, or None to wait indefinitely.
response_timeout: ContextVar[float | None] = ContextVar("response_timeout", default=60)
