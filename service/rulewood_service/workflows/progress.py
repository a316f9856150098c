"""The interface through which a workflow reports progress to its caller."""


class ProgressReporter:
    """A reporter that discards everything. An entry point overrides the methods whose reports it can display."""

    def update_stage(self, stage: str, done: float = 0, total: float | None = None) -> None:
        """Report that `done` of `total` units of work in `stage` are complete. `total` is None if it is unknown."""

    def add_note(self, message: str) -> None:
        """Report something that the user should know but that does not stop the work."""


NULL_PROGRESS = ProgressReporter()
