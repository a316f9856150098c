"""Admission control: a process rejects requests beyond these limits at once, so its queues and memory stay bounded."""

import asyncio
import re
from time import monotonic
from typing import Any

from starlette.exceptions import HTTPException
from starlette.types import Receive

from rulewood_service.api.middleware.policies import MIB
from rulewood_service.errors import LimitExceededError, ServiceBusyError

MAX_CONTAINERS = 1_000_000  # JSON objects and arrays in one body.
MAX_CONCURRENT_DECISIONS = 1_000  # Requests on the single-decision fast path.
MAX_CONCURRENT_OTHER_REQUESTS = 200
MAX_BUFFERED_BYTES = 128 * MIB  # The bodies of all active requests together.
BODY_TIMEOUT_SECONDS = 60

# Bodies up to this size are exempt from MAX_BUFFERED_BYTES, so that large uploads cannot block ordinary records.
SMALL_BODY_BYTES = 16 << 10
_DEADLINE_CHECK_INTERVAL_SECONDS = 1
_JSON_STRING_PATTERN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class AdmissionController:
    """The load of one process. It is not thread-safe, so only the event loop may use it."""

    def __init__(self) -> None:
        self.active_decision_count = 0
        self.active_other_request_count = 0
        self.buffered_bytes = 0
        # One periodic check covers all deadlines, because a timer per request would slow every decision.
        self._deadlines: dict[asyncio.Task[Any] | None, float] = {}
        self._is_check_scheduled = False

    async def read_body(self, receive: Receive, max_bytes: int, content_length: int) -> bytes:
        """Return the whole request body. Its size stays in `buffered_bytes` until the caller subtracts it.

        Args:
            receive: The request's ASGI receive channel.
            max_bytes: The route's body size limit.
            content_length: The value of the Content-Length header, or 0 without one.

        Raises:
            LimitExceededError: The body is larger than `max_bytes`.
            ServiceBusyError: The body would take `buffered_bytes` past `MAX_BUFFERED_BYTES`.
            HTTPException: The client disconnected (400), or the body timed out (408).
        """
        chunks: list[bytes] = []
        received_bytes = 0
        task = asyncio.current_task()
        self._deadlines[task] = monotonic() + BODY_TIMEOUT_SECONDS
        if not self._is_check_scheduled:
            self._cancel_overdue_reads()
        try:
            while (expected_bytes := max(received_bytes, content_length)) <= max_bytes:
                remaining_bytes = content_length - received_bytes
                if expected_bytes > SMALL_BODY_BYTES and self.buffered_bytes + remaining_bytes > MAX_BUFFERED_BYTES:
                    raise ServiceBusyError
                message = await receive()
                if message["type"] != "http.request":
                    raise HTTPException(400, "The connection closed before the body was complete.")
                chunk = message.get("body", b"")
                chunks.append(chunk)
                received_bytes += len(chunk)
                self.buffered_bytes += len(chunk)
                if received_bytes <= max_bytes and not message.get("more_body"):
                    received_bytes = 0  # The caller releases these bytes, so the finally clause must not.
                    return b"".join(chunks)
            raise LimitExceededError(f"The body is larger than the limit of {max_bytes // MIB} MiB.")
        except asyncio.CancelledError:
            timed_out = task not in self._deadlines
            if task is None or not timed_out:
                raise
            task.uncancel()
            raise HTTPException(408, f"The body did not arrive within {BODY_TIMEOUT_SECONDS} seconds.") from None
        finally:
            self.buffered_bytes -= received_bytes
            self._deadlines.pop(task, None)

    def _cancel_overdue_reads(self) -> None:
        """Cancel the tasks whose deadlines have passed, and repeat periodically while any body is being read."""
        for task, deadline in list(self._deadlines.items()):
            if task and deadline < monotonic():
                del self._deadlines[task]
                task.cancel()
        self._is_check_scheduled = bool(self._deadlines)
        if self._is_check_scheduled:
            asyncio.get_running_loop().call_later(_DEADLINE_CHECK_INTERVAL_SECONDS, self._cancel_overdue_reads)


def check_container_count(body: bytes) -> None:
    """Raise LimitExceededError if a JSON body has more than `MAX_CONTAINERS` objects and arrays.

    A parsed container takes dozens of times the size of its text, so the body size limit alone does not bound memory.
    """
    if _count_opening_brackets(body) <= MAX_CONTAINERS:
        return
    container_count = _count_opening_brackets(_JSON_STRING_PATTERN.sub(b"", body))
    if container_count > MAX_CONTAINERS:
        raise LimitExceededError(
            f"The body has {container_count:,} objects and lists; the limit is {MAX_CONTAINERS:,}."
        )


def _count_opening_brackets(text: bytes) -> int:
    return text.count(b"{") + text.count(b"[")
