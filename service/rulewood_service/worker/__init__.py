"""The background worker, which runs retraining jobs, schedules, monitoring and webhook deliveries.

`runner` is the worker process, `queue` distributes tasks among workers, `schedules` requests the jobs that are due, and
`job` is the subprocess for one job.
"""

# Lazy, so that a job's subprocess does not import DBOS.
lazy from rulewood_service.worker.runner import run_worker

__all__ = ["run_worker"]
