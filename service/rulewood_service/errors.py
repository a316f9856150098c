"""The service's expected errors. The API and the command line each translate them in one place."""

from rulewood.core import RulewoodError


class SourceError(RulewoodError):
    """A source cannot be read."""


class NotFoundError(RulewoodError):
    """The requested model, version, decision or job does not exist."""


class StoreNotFoundError(NotFoundError):
    """No store has been created at the store's URL yet."""


class StoreError(RulewoodError):
    """The store is currently unavailable for reading or writing."""


class ServiceBusyError(RulewoodError):
    """The service has reached its limit on concurrent requests."""

    def __init__(self) -> None:
        super().__init__("The service has reached its limit on concurrent requests. Try again shortly.")


class LimitExceededError(RulewoodError):
    """A request exceeds a documented limit."""


class InvalidJsonError(RulewoodError):
    """A record is not valid JSON."""


class ConflictError(RulewoodError):
    """A request conflicts with the current state of the store."""


class StaleVersionError(ConflictError):
    """The version being edited is older than `latest_version`."""

    def __init__(self, message: str, latest_version: int) -> None:
        super().__init__(message)
        self.latest_version = latest_version


class JobCancelledError(RulewoodError):
    """The running job was cancelled or finished elsewhere, so its worker must stop."""


class ForbiddenError(RulewoodError):
    """The caller's role does not permit the operation."""
