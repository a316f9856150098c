"""The application around the rulewood library: sources, the store, workflows and their entry points."""

# Lazy, so that the service and the command line start without numba.
lazy from rulewood_service.workflows.training.publisher import publish

__all__ = ["publish"]
