"""The `jobs` command, and the text output for a retraining job."""

from typing import Annotated

from cyclopts import Parameter

from rulewood.core import RulewoodError
from rulewood.evaluation import format_timestamp
from rulewood_service.cli.output import Printer, print_json
from rulewood_service.cli.parameters import AuthorOption, JsonFlag, resolve_author
from rulewood_service.store.database import Store
from rulewood_service.store.jobs import Job
from rulewood_service.workflows.registry.jobs import cancel_job, get_job, list_jobs
from rulewood_service.workflows.retraining.promotion_gate import format_kept_rules

_MAX_LISTED_JOBS = 30


def manage_jobs(
    id: Annotated[int | None, Parameter(help="The job to show. Without it, the latest are listed.")] = None,
    /,
    *,
    cancel: Annotated[bool, Parameter(help="Cancel that job.")] = False,
    model: Annotated[str | None, Parameter(help="List only this model's jobs.")] = None,
    by: AuthorOption = None,
    json: JsonFlag = False,
) -> None:
    """Show or cancel the job `id`. Without `id`, list the latest jobs."""
    if id is None:
        if cancel:
            raise RulewoodError("Name the job to cancel, as in `rulewood jobs 12 --cancel`.")
        _list_latest_jobs(model, json)
        return
    with Store() as store:
        job = cancel_job(store, id, resolve_author(by)) if cancel else get_job(store, id)
    if json:
        print_json(job)
    else:
        print_job(job)


def print_job(job: Job) -> None:
    """Print a job's status and result, and the commands to run next if it awaits review."""
    printer = Printer()
    result = job.findings
    message = job.message or ""
    title = f"{job.model} version {job.version}" if result else job.model
    status_style = "green" if job.status == "promoted" else "yellow"
    printer.print_line((title, "bold"), ": ", (_format_status(job), status_style), (f"  job {job.id}", "dim"))
    if result is None:
        printer.print_line(message)
        return
    printer.print_line(format_kept_rules(result))
    printer.print_line(message)
    if job.status != job.result:
        printer.print_line(f"A later action changed the status to {_format_status(job)}.")
    for note in result.notes:
        if note not in message:
            printer.print_line((note, "yellow"))
    if job.status == "awaiting_review":
        print(f"\nSee what changed:  rulewood diff {job.model} {result.against} {job.version}")
        print(f"Put it live:       rulewood promote {job.model} {job.version}")


def _list_latest_jobs(model: str | None, as_json: bool) -> None:
    with Store() as store:
        jobs = list_jobs(store, model, _MAX_LISTED_JOBS)
    if as_json:
        print_json(jobs)
        return
    rows = [
        [job.id, job.model, format_timestamp(job.made_at), job.made_by, _format_status(job), job.version or ""]
        for job in jobs
    ]
    Printer().print_table([">Job", "Model", "Asked", "By", "Status", ">Version"], rows)


def _format_status(job: Job) -> str:
    text = job.status.replace("_", " ")
    if job.stage:
        text += f": {job.stage}"
        if job.progress is not None:
            text += f", {job.progress:.0%}"
    return text
