"""The worker process: a task queue, and one thread for each periodic task."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from rulewood.core import RulewoodError
from rulewood_service.store.database import Store
from rulewood_service.store.locks import StoreLock, is_lock_available
from rulewood_service.worker.queue import TaskQueue
from rulewood_service.worker.schedules import request_scheduled_jobs
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.monitoring.aggregation import aggregate_log
from rulewood_service.workflows.monitoring.alerts import alert_on_drift, alert_on_low_storage
from rulewood_service.workflows.monitoring.source_check import check_due_sources
from rulewood_service.workflows.monitoring.storage import trim_log
from rulewood_service.workflows.registry.jobs import format_worker_name

logger = logging.getLogger("rulewood")

_LOCK_TIMEOUT_SECONDS = 1


def run_worker(on_start: Callable[[str], None] | None = None, stop_on_stdin_eof: bool = False) -> NoReturn:
    """Run a worker until SIGINT or SIGTERM, then exit the process. Another worker resumes an interrupted job.

    Args:
        on_start: Called with the worker's name once it is running.
        stop_on_stdin_eof: Whether to stop also when standard input is closed.
    """
    stop_event = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop_event.set())
    if stop_on_stdin_eof:
        threading.Thread(target=_stop_on_stdin_eof, args=(stop_event,), daemon=True).start()

    store = Store(create=True)
    worker_name, worker_lock = _acquire_worker_lock(store)
    model_cache = ModelCache(store)
    task_queue = TaskQueue(store, worker_name)
    # Each entry is (interval in seconds, task).
    periodic_tasks = [
        (0.25, task_queue.enqueue_pending_tasks),
        (1, partial(request_scheduled_jobs, store)),
        (2, partial(_reacquire_lost_lock, store, worker_name, worker_lock)),
        (2, task_queue.resume_orphaned_tasks),
        (2, partial(aggregate_log, store, model_cache)),
        (10, partial(alert_on_drift, store, model_cache)),
        (60, partial(check_due_sources, store)),
        (60, partial(alert_on_low_storage, store)),
        (60, partial(trim_log, store, model_cache)),
    ]
    for interval_seconds, task in periodic_tasks:
        threading.Thread(target=_run_periodically, args=(task, interval_seconds, stop_event), daemon=True).start()
    if on_start is not None:
        on_start(worker_name)

    stop_event.wait()
    task_queue.abort_jobs()
    sys.stdout.flush()
    # A normal interpreter shutdown would let DBOS record the interrupted job as complete.
    os._exit(0)


def _acquire_worker_lock(store: Store) -> tuple[str, StoreLock]:
    """Return the first unused worker name and its acquired lock, which tells other processes that it is alive."""
    worker_index = 0
    while True:
        worker_name = format_worker_name(worker_index)
        worker_lock = StoreLock(store, worker_name)
        if worker_lock.acquire():
            return worker_name, worker_lock
        worker_index += 1


def _reacquire_lost_lock(store: Store, worker_name: str, worker_lock: StoreLock) -> None:
    """Acquire the worker's lock again if a database restart has released it."""
    if is_lock_available(store, worker_name):
        worker_lock.release()
        worker_lock.acquire(_LOCK_TIMEOUT_SECONDS)


def _stop_on_stdin_eof(stop_event: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    stop_event.set()


def _run_periodically(task: Callable[[], object], interval_seconds: float, stop_event: threading.Event) -> None:
    """Call `task` repeatedly until `stop_event` is set. Consecutive identical errors are logged once."""
    last_error_message = None
    while not stop_event.is_set():
        try:
            task()
            last_error_message = None
        except Exception as error:  # The thread must survive any error, because the store may become available again.
            if str(error) != last_error_message:
                is_unexpected = not isinstance(error, RulewoodError)
                logger.warning("A periodic task of the worker failed. %s", error, exc_info=is_unexpected)
            last_error_message = str(error)
        stop_event.wait(interval_seconds)
