"""Group commit for the decision log.

One thread writes all queued entries in a single transaction. Each response waits for the commit of its own entries.
"""

import asyncio
import logging
import threading
from collections.abc import Sequence
from itertools import chain
from queue import SimpleQueue

from rulewood.core import RecordError
from rulewood_service.errors import StoreError
from rulewood_service.store.decisions.idempotency import DuplicateKeyError, IdempotencyKey
from rulewood_service.store.decisions.log import LogEntry
from rulewood_service.store.decisions.writer import LogWriter

MAX_PENDING_ENTRIES = 100_000

logger = logging.getLogger("rulewood")

# The entries and the idempotency key of one request, and the future that receives the decision ids.
type _PendingWrite = tuple[Sequence[LogEntry], IdempotencyKey | None, asyncio.Future[Sequence[int]]]


class LogQueue:
    """A queue in front of a `LogWriter`. It must be created, used and closed on the event loop."""

    def __init__(self, writer: LogWriter) -> None:
        self._writer = writer
        self._loop = asyncio.get_running_loop()
        self._batches: SimpleQueue[list[_PendingWrite] | None] = SimpleQueue()  # None stops the thread.
        self._current_batch: list[_PendingWrite] = []
        self._pending_entry_count = 0
        self._last_error_message: str | None = None  # None if the latest commit succeeded.
        self._thread = threading.Thread(target=self._run_writer, name="decision log", daemon=True)
        self._thread.start()

    def commit_entries(
        self, entries: Sequence[LogEntry], key: IdempotencyKey | None = None
    ) -> asyncio.Future[Sequence[int]]:
        """Queue `entries`, and return a future that resolves to their decision ids once they are committed.

        Raises:
            StoreError: The queue is full. The future raises the errors of `LogWriter.commit_writes`.
        """
        if self._pending_entry_count > MAX_PENDING_ENTRIES:
            raise StoreError(f"More than {MAX_PENDING_ENTRIES:,} decisions are queued for the log. Try again shortly.")
        self._pending_entry_count += len(entries)
        future = self._loop.create_future()
        if not self._current_batch:
            # Waking the thread costs a large fraction of a decision, so it happens once per event loop iteration.
            self._loop.call_soon(self._submit_batch)
        self._current_batch.append((entries, key, future))
        return future

    async def close(self) -> None:
        """Commit the queued entries, then stop the thread and close the writer."""
        self._submit_batch()
        self._batches.put(None)
        await asyncio.to_thread(self._thread.join)

    def _submit_batch(self) -> None:
        self._batches.put(self._current_batch)
        self._current_batch = []

    def _run_writer(self) -> None:
        is_closing = False
        while not is_closing:
            batches = [self._batches.get()]
            batches += [self._batches.get() for _ in range(self._batches.qsize())]
            is_closing = None in batches
            writes = [write for batch in batches for write in batch or ()]
            if writes:
                self._commit_writes(writes)
        self._writer.close()

    def _commit_writes(self, writes: list[_PendingWrite]) -> None:
        """Commit `writes` in one transaction, and report the result to the event loop.

        If one write is refused, the group is bisected, so that the others are still committed.
        """
        groups = [writes]
        while groups:
            group = groups.pop()
            try:
                decision_ids = self._writer.commit_writes([(entries, key) for entries, key, _ in group])
            except (DuplicateKeyError, RecordError) as error:
                if middle := len(group) // 2:
                    groups += [group[middle:], group[:middle]]
                else:
                    self._loop.call_soon_threadsafe(self._refuse_write, group[0], error)
            except Exception as error:  # The thread must survive any failure, or every later response would hang.
                self._loop.call_soon_threadsafe(self._fail_writes, list(chain(group, *groups)), str(error))
                return
            else:
                self._loop.call_soon_threadsafe(self._resolve_writes, group, decision_ids)

    def _resolve_writes(self, writes: list[_PendingWrite], decision_ids: Sequence[int]) -> None:
        if self._last_error_message is not None and decision_ids:
            logger.warning("The decision log has recovered.")
            self._last_error_message = None
        start = 0
        for entries, _, future in writes:
            end = start + len(entries)
            if not future.cancelled():
                future.set_result(decision_ids[start:end])
            start = end
        self._pending_entry_count -= start

    def _fail_writes(self, writes: list[_PendingWrite], error_message: str) -> None:
        if error_message != self._last_error_message:
            logger.warning("The decision log is failing. %s", error_message)
            self._last_error_message = error_message
        for write in writes:
            entries, _, _ = write
            consequence = "The decision could not be logged, so it is not returned. " if entries else ""
            self._refuse_write(write, StoreError(consequence + error_message))

    def _refuse_write(self, write: _PendingWrite, error: Exception) -> None:
        entries, _, future = write
        self._pending_entry_count -= len(entries)
        if not future.cancelled():
            future.set_exception(error)
