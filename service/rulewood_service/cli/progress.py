"""A progress bar on standard error, for long-running workflows."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import override

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from rulewood_service.cli.output import create_console, print_warning
from rulewood_service.workflows.progress import ProgressReporter


class ProgressBar(ProgressReporter):
    """Shows a workflow's current stage, and prints its notes as warnings.

    Attributes:
        notes: The notes so far, for commands to include in their JSON output.
    """

    def __init__(self, display: Progress) -> None:
        self._display = display
        self._stage = ""
        self.notes: list[str] = []

    @override
    def update_stage(self, stage: str, done: float = 0, total: float | None = None) -> None:
        """Show `done` out of `total` for `stage`, replacing the previous stage's bar."""
        if stage != self._stage:
            self._stage = stage
            for task_id in self._display.task_ids:
                self._display.remove_task(task_id)
            self._display.add_task(stage, total=total, count="")
        self._display.update(self._display.task_ids[0], completed=done, count=_format_progress(done, total))

    @override
    def add_note(self, message: str) -> None:
        """Print `message` to standard error, and append it to `notes`."""
        self.notes.append(message)
        print_warning(message)


@contextmanager
def show_progress_bar() -> Iterator[ProgressBar]:
    """Yield a progress bar that is drawn only on a terminal, and is erased on exit."""
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[count]}", markup=False),
        TimeElapsedColumn(),
        console=create_console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    ) as display:
        yield ProgressBar(display)


def _format_progress(completed: float, total: float | None) -> str:
    """Return `completed` as a percentage if `total` is 1, and otherwise as a count."""
    if total == 1:
        return f"{completed:.0%}"
    return f"{completed:,.0f}" if completed else ""
