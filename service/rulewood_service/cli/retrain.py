"""The `retrain` command, whose exit status tells a script how the job ended."""

from typing import Annotated

from cyclopts import Parameter

from rulewood.core import RulewoodError
from rulewood_service.cli.jobs import print_job
from rulewood_service.cli.output import print_json, print_warning
from rulewood_service.cli.parameters import AuthorOption, ClusterOption, JsonFlag, ModelArgument, resolve_author
from rulewood_service.cli.progress import show_progress_bar
from rulewood_service.store.database import Store
from rulewood_service.workflows.registry.queries import describe_version

# Lazy, because it imports numba, which is slow to load.
lazy from rulewood_service.workflows.retraining.job_runner import retrain_in_process

# The exit status for each final job status. 2 is reserved for usage errors.
EXIT_STATUSES = {"promoted": 0, "failed": 1, "awaiting_review": 3, "unchanged": 4, "rejected": 5, "cancelled": 6}


def retrain_model(
    model: ModelArgument,
    /,
    *,
    fresh: Annotated[bool, Parameter(help="Train without a warm start, keeping only the overrides.")] = False,
    cluster: Annotated[ClusterOption, Parameter(help="The address of a Dask scheduler. Requires --fresh.")] = None,
    by: AuthorOption = None,
    json: JsonFlag = False,
) -> int:
    """Run a retraining job in this process, and return its exit status from `EXIT_STATUSES`."""
    try:
        with Store() as store, show_progress_bar() as progress:
            job = retrain_in_process(store, model, fresh, resolve_author(by), progress, cluster)
            version = describe_version(store, model, job.version) if job.version else None
    except RulewoodError as error:
        print_warning(f"Error: {error}")
        if json:
            print_json(
                {"model": model, "status": "failed", "version": None, "rules": None, "live": False, "error": str(error)}
            )
        return EXIT_STATUSES["failed"]

    has_failed = job.status == "failed"
    if has_failed:
        print_warning(f"Error: {job.message}")
    if json:
        result = dict(job)
        result["rules"] = version.rules if version else None
        result["live"] = version.live if version else False
        if has_failed:
            result["error"] = job.message
        print_json(result)
    elif not has_failed:
        print_job(job)
    return EXIT_STATUSES[job.result or job.status]
