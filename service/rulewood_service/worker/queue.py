"""A durable DBOS queue that assigns each job and webhook delivery to one worker.

The store's tables record what is pending and how it ended, so the server needs no DBOS and the queue needs no backup.

DBOS stores the names of workflows, steps and queues, and the workflow ids. Changing any of them would
orphan the tasks in an existing queue.
"""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import sqlalchemy as sa
from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, SetWorkflowID

from rulewood_service.errors import StoreError
from rulewood_service.store.database import Store
from rulewood_service.store.events import DELIVERY_WAITING, find_events
from rulewood_service.store.jobs import find_jobs, finish_job
from rulewood_service.store.locks import is_lock_available
from rulewood_service.worker.job import EXIT_STORE_UNAVAILABLE
from rulewood_service.workflows.monitoring.webhook import send_webhook_event
from rulewood_service.workflows.registry.jobs import format_job_lock_name, get_job

_JOB_QUEUE = "jobs"
_DELIVERY_QUEUE = "deliveries"
_POLL_INTERVAL_SECONDS = 0.25
_MAX_JOB_ATTEMPTS = 3
_JOB_RETRY_DELAY_SECONDS = 1
# The delay before each delivery attempt. They add up to about nine hours.
_DELIVERY_DELAYS_SECONDS = (0, 1, 5, 30, 120, 600, 1_800, 7_200, 21_600)


class _PendingTask(NamedTuple):
    """An unfinished job or an undelivered event in the store."""

    queue_name: str
    row_id: int
    lock_name: str | None  # The lock that a process holds while it runs a job. None for a delivery.


class TaskQueue:
    """One worker's connection to the queue. DBOS is a singleton, so a process can create only one instance.

    Creating it launches DBOS, which starts running tasks in background threads.
    """

    def __init__(self, store: Store, worker_name: str) -> None:
        self._store = store
        self._worker_name = worker_name
        self._enqueued_workflow_ids: set[str] = set()
        self._job_process: subprocess.Popen[bytes] | None = None
        self._spawn_lock = threading.Lock()

        DBOS(config=_build_dbos_config(store, worker_name))
        self._register_workflows()
        with store.translate_errors():
            DBOS.launch()
        for schedule in DBOS.list_schedules():  # Those of an earlier release would enqueue an unknown workflow.
            DBOS.delete_schedule(schedule["schedule_name"])
        job_queue = DBOS.register_queue(_JOB_QUEUE, worker_concurrency=1, polling_interval_sec=_POLL_INTERVAL_SECONDS)
        delivery_queue = DBOS.register_queue(
            _DELIVERY_QUEUE, worker_concurrency=50, polling_interval_sec=2 * _POLL_INTERVAL_SECONDS
        )
        self._queues = {_JOB_QUEUE: job_queue, _DELIVERY_QUEUE: delivery_queue}

    def enqueue_pending_tasks(self) -> None:
        """Enqueue the store's unfinished jobs and undelivered events, except jobs that another process is running."""
        pending_tasks = self._find_pending_tasks()
        self._enqueued_workflow_ids &= pending_tasks.keys()
        for workflow_id, task in pending_tasks.items():
            if workflow_id in self._enqueued_workflow_ids:
                continue
            if task.lock_name and not is_lock_available(self._store, task.lock_name):
                continue
            queue = self._queues[task.queue_name]
            workflow = self._workflows_by_queue[task.queue_name]
            # A deterministic id makes this idempotent when several workers enqueue the same task.
            with SetWorkflowID(workflow_id):
                queue.enqueue(workflow, task.row_id)
            self._enqueued_workflow_ids.add(workflow_id)

    def resume_orphaned_tasks(self) -> None:
        """Resume the tasks of dead workers. DBOS itself resumes them only when a worker of the same name starts."""
        for workflow in DBOS.list_workflows(status="PENDING", load_input=False, load_output=False):
            owner_name = workflow.executor_id
            if not owner_name or owner_name == self._worker_name:
                continue
            if is_lock_available(self._store, owner_name):
                DBOS.resume_workflows([workflow.workflow_id], queue_name=workflow.queue_name)

    def abort_jobs(self) -> None:
        """Kill the running job's process, and prevent any other from starting."""
        self._spawn_lock.acquire()  # Never released, because the worker is about to exit.
        if self._job_process:
            self._job_process.kill()

    def _register_workflows(self) -> None:
        @DBOS.workflow(name="retrain")
        def run_retraining_job(job_id: int) -> None:
            self._run_job_with_retries(job_id)

        # These retries cover an unavailable store. `deliver_event` retries when the receiver fails.
        @DBOS.step(name="try delivery", retries_allowed=True, max_attempts=20)
        def attempt_delivery(event_id: int, is_last_attempt: bool) -> bool:
            return send_webhook_event(self._store, event_id, is_last_attempt)

        @DBOS.workflow(name="deliver")
        def deliver_event(event_id: int) -> None:
            for delay_seconds in _DELIVERY_DELAYS_SECONDS:
                DBOS.sleep(delay_seconds)
                is_last_attempt = delay_seconds == _DELIVERY_DELAYS_SECONDS[-1]
                if attempt_delivery(event_id, is_last_attempt):
                    return

        self._workflows_by_queue = {_JOB_QUEUE: run_retraining_job, _DELIVERY_QUEUE: deliver_event}

    def _find_pending_tasks(self) -> dict[str, _PendingTask]:
        """Return the pending tasks by workflow id: jobs and then deliveries, each with the oldest first."""
        with self._store.begin_transaction() as connection:
            jobs = find_jobs(connection, None, finished_at=None)
            events = find_events(connection, None, delivery=DELIVERY_WAITING)
        tasks = {}
        for job in reversed(jobs):
            workflow_id = f"{_JOB_QUEUE} {job.id} {job.made_at}"
            tasks[workflow_id] = _PendingTask(_JOB_QUEUE, job.id, format_job_lock_name(job.model))
        for event in reversed(events):
            workflow_id = f"{_DELIVERY_QUEUE} {event.id} {event.made_at}"
            tasks[workflow_id] = _PendingTask(_DELIVERY_QUEUE, event.id, None)
        return tasks

    def _run_job_with_retries(self, job_id: int) -> None:
        """Run a job until it finishes, or mark it as failed after `_MAX_JOB_ATTEMPTS` attempts.

        This must not raise, because DBOS never runs a workflow again after an error.
        """
        attempt_count = 0
        while not self._is_job_finished(job_id):
            try:
                exit_status = self._run_job_process(job_id)
            except OSError as error:
                exit_status = error.errno or 1
            if exit_status != EXIT_STORE_UNAVAILABLE:
                attempt_count += 1
            if attempt_count >= _MAX_JOB_ATTEMPTS:
                self._mark_job_failed(job_id, exit_status)
            if not self._is_job_finished(job_id):
                time.sleep(_JOB_RETRY_DELAY_SECONDS)

    def _run_job_process(self, job_id: int) -> int:
        """Run a job in a subprocess, and return its exit status.

        Unlike a thread, a subprocess can be killed as soon as the job is cancelled, and releases its memory on exit.
        """
        command = [sys.executable, "-P", "-m", f"{__package__}.job", str(job_id)]
        with self._spawn_lock:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
            self._job_process = process
        while process.poll() is None:
            time.sleep(_POLL_INTERVAL_SECONDS)
            if self._is_job_finished(job_id):
                process.kill()
        return process.returncode

    def _mark_job_failed(self, job_id: int, exit_status: int) -> None:
        cause = f"Its process ended early {_MAX_JOB_ATTEMPTS} times (status {exit_status}); memory may be short."
        with suppress(StoreError), self._store.begin_transaction() as connection:
            finish_job(connection, job_id, "failed", f"{cause} The live version is as it was.")

    def _is_job_finished(self, job_id: int) -> bool:
        """Return whether the job has finished, or False if the store is unavailable."""
        try:
            return get_job(self._store, job_id).finished_at is not None
        except StoreError:
            return False


def _build_dbos_config(store: Store, worker_name: str) -> DBOSConfig:
    if store.is_sqlite:
        # The queue has a separate file, because its polling would otherwise block writes to the decision log.
        database_url = sa.URL.create("sqlite", database=str(store.work_directory / "queue.db"))
    else:
        database_url = store.url.set(drivername="postgresql")
    return {
        "name": "rulewood",
        "application_version": "1",
        "executor_id": worker_name,
        "system_database_url": database_url.render_as_string(hide_password=False),
        "dbos_system_schema": "rulewood_queue",
        "serializer": DBOSPortableJSONSerializer(),  # The default serializer would unpickle data from the database.
        "use_listen_notify": False,
        "sys_db_pool_size": 4,
        "log_level": "ERROR",
    }
