"""Run tasks on a Dask cluster. This is the only module that uses Dask."""

import logging
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from copy import copy
from functools import cache
from importlib import metadata
from itertools import batched
from math import ceil
from typing import Any

from rulewood.core import RulewoodError
from rulewood.data import Column, Table
from rulewood.training.distributed import ResultHandle
from rulewood_service.databases.dialect import CONNECT_TIMEOUT_SECONDS

try:
    import cloudpickle
    import distributed
    from dask import config
    from dask.sizeof import sizeof
    from distributed.comm import CommClosedError
except ImportError:
    raise RulewoodError(
        '--cluster needs Dask. Run: pip install "distributed" (Rulewood\'s "dask" extra), here and on the cluster.'
    ) from None

# How long a cluster may have no workers, or a paused worker, before waiting for a result fails.
WORKER_TIMEOUT_SECONDS = 60
# The memory budget of a worker thread for each value in the partition that it processes.
_BYTES_PER_VALUE = 256
# The memory that is assumed for a worker that has no limit.
_DEFAULT_WORKER_MEMORY_BYTES = 1 << 30
_RESULTS_PER_FETCH = 16
_MAX_INLINE_FUNCTION_BYTES = 100_000


def _measure_attribute_bytes(instance: object) -> int:
    return sum(map(sizeof, vars(instance).values()))


# Dask spills and transfers results according to their size, and by default it ignores an object's attributes.
sizeof.register((Column, Table), _measure_attribute_bytes)


class ClusterError(RulewoodError):
    """The cluster is unreachable, misconfigured or unable to finish a task."""


class Cluster:
    """A connected Dask client that implements the library's `WorkerPool` protocol.

    Raises:
        ClusterError: The cluster has no workers, or a worker has a different version of Rulewood.
    """

    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address
        workers = self._list_workers()
        if not workers:
            raise ClusterError(f"The cluster at {address} has no workers. Start some with: dask worker {address}")
        for worker_address, result in client.run(metadata.version, "rulewood", on_error="return").items():
            worker_version = result if isinstance(result, str) else None
            _check_version(f"The worker at {worker_address}", worker_version, _get_installed_version())
        self.thread_count: int = sum(worker["nthreads"] for worker in workers)
        bytes_per_thread = min(
            (worker["memory_limit"] or _DEFAULT_WORKER_MEMORY_BYTES) // worker["nthreads"] for worker in workers
        )
        self._max_partition_values: int = bytes_per_thread // _BYTES_PER_VALUE

    def compute_partition_size(self, row_count: int, column_count: int) -> int:
        """Return the rows per partition, such that a partition fits in memory and every thread gets one."""
        max_rows_in_memory = self._max_partition_values // column_count
        rows_per_thread = ceil(row_count / max(self.thread_count, 2))
        return max(1, min(max_rows_in_memory, rows_per_thread))

    def submit_task(self, function: Callable[..., object], *inputs: ResultHandle) -> ResultHandle:
        """Schedule one call of `function` with all `inputs` as arguments."""
        return self._client.submit(_run_task, *inputs, function=_PickledFunction(function), pure=False)

    def map_tasks(self, function: Callable[[Any], object], inputs: Sequence[ResultHandle]) -> list[ResultHandle]:
        """Schedule one call of `function` for each of `inputs`."""
        pickled_function = _PickledFunction(function)
        if len(pickled_function.payload) > _MAX_INLINE_FUNCTION_BYTES:
            # Pass it as a future. Otherwise every queued task would hold a copy, which cannot be spilled to disk.
            pickled_function = self._client.submit(copy, pickled_function, pure=False)
        return list(self._client.map(_run_task, inputs, function=pickled_function, pure=False))

    def fetch_results(self, handles: Sequence[ResultHandle]) -> Iterator[Any]:
        """Yield the results in order, fetching a few at a time."""
        for batch in map(list, batched(handles, _RESULTS_PER_FETCH, strict=False)):
            self._wait_for_results(batch)
            yield from self._client.gather(batch)

    def _wait_for_results(self, handles: Sequence[ResultHandle]) -> None:
        """Wait with a timeout. Dask would wait indefinitely if there is no worker, or one is paused for memory."""
        deadline = time.monotonic() + WORKER_TIMEOUT_SECONDS
        while True:
            with suppress(TimeoutError):
                distributed.wait(handles, timeout=1)
                return
            workers = self._list_workers()
            if workers and all(worker["status"] != "paused" for worker in workers):
                deadline = time.monotonic() + WORKER_TIMEOUT_SECONDS
            elif time.monotonic() > deadline:
                problem = "a worker that is short of memory" if workers else "no workers"
                raise ClusterError(
                    f"For {WORKER_TIMEOUT_SECONDS} seconds, the cluster at {self._address} has had {problem}. "
                    "Nothing was stored."
                )

    def _list_workers(self) -> list[dict[str, Any]]:
        return list(self._client.scheduler_info(n_workers=-1)["workers"].values())


@contextmanager
def connect_to_cluster(address: str) -> Iterator[Cluster]:
    """Connect to the Dask scheduler at `address`, and translate Dask's errors in the block to `ClusterError`."""
    # The client would log tracebacks for the errors that are reported below.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    if not address:
        raise ClusterError("--cluster takes a Dask scheduler's address, which looks like tcp://HOST:8786.")
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError, TypeError) as error:
        cause = "the connection failed" if isinstance(error, OSError) else str(error).rstrip(".")
        raise ClusterError(
            f"Cannot reach a Dask scheduler at {address}: {cause}. Its address looks like tcp://HOST:8786."
        ) from None
    try:
        # Tasks that contain a large tree are expected, so Dask's warning about large graphs is disabled.
        with config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            yield Cluster(client, address)
    except distributed.KilledWorker:
        raise ClusterError(
            "Several workers died while running the same task, possibly for lack of memory. Nothing was stored."
        ) from None
    except CancelledError, CommClosedError, distributed.client.ClosedClientError:
        raise ClusterError(f"The connection to the scheduler at {address} was lost. Nothing was stored.") from None
    finally:
        client.close()


class _PickledFunction:
    """A task's function with an opaque repr. Dask logs the arguments of a failed task, which may hold a password."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.client_version = _get_installed_version()
        self.payload = cloudpickle.dumps(function, protocol=4)

    def __sizeof__(self) -> int:
        return len(self.payload)

    def __repr__(self) -> str:
        return "<Rulewood task>"


def _run_task(*inputs: object, function: _PickledFunction) -> object:
    # This worker may have joined after the client checked the versions.
    _check_version("A worker", _get_installed_version(), function.client_version)
    return pickle.loads(function.payload)(*inputs)


@cache
def _get_installed_version() -> str:
    return metadata.version("rulewood")


def _check_version(worker_description: str, worker_version: str | None, client_version: str) -> None:
    if worker_version == client_version:
        return
    installed = f"Rulewood {worker_version}" if worker_version else "no Rulewood"
    raise ClusterError(
        f"{worker_description} has {installed}, but this is {client_version}. "
        "Install the same version on every machine."
    )
