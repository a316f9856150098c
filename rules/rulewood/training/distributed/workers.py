"""The interface that distributed training requires from a cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

# A reference that keeps a task's result on a worker. If the worker is lost, the result is recomputed.
type ResultHandle = Any


class WorkerPool(Protocol):
    """Runs tasks on workers, and leaves their results there until they are fetched."""

    thread_count: int  # the total over all workers

    def submit_task(self, function: Callable[..., object], *inputs: ResultHandle) -> ResultHandle:
        """Schedule one call of `function`, with all `inputs` as its arguments."""

    def map_tasks(self, function: Callable[[Any], object], inputs: Sequence[ResultHandle]) -> list[ResultHandle]:
        """Schedule one call of `function` for each input, on the worker that holds the input."""

    def fetch_results(self, handles: Sequence[ResultHandle]) -> Iterator[Any]:
        """Wait for the results of `handles`, and yield them in order."""


def map_and_fetch[T](workers: WorkerPool, function: Callable[[Any], T], inputs: Sequence[ResultHandle]) -> Iterator[T]:
    """Call `function` on each input on the workers, and return an iterator over the results, in order."""
    return workers.fetch_results(workers.map_tasks(function, inputs))
