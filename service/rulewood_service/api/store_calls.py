"""Wait for the store from the event loop, with a timeout."""

import asyncio
from collections.abc import Awaitable, Callable

from rulewood_service.errors import StoreError

_READ_TIMEOUT_SECONDS = 15


async def read_store[*Arguments, Result](function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """Call `function` in a thread. The timeout includes the wait for a thread, all of which block during an outage."""
    return await await_store(asyncio.to_thread(function, *arguments), _READ_TIMEOUT_SECONDS)


async def await_store[Result](operation: Awaitable[Result], timeout_seconds: float) -> Result:
    """Return the result of `operation`, or raise StoreError after `timeout_seconds`."""
    try:
        return await asyncio.wait_for(operation, timeout_seconds)
    except TimeoutError:
        raise StoreError(f"The store did not respond within {timeout_seconds} seconds.") from None
