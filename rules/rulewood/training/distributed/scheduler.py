"""Run the coroutines of many nodes concurrently, and batch their requests into one task per shard.

A coroutine is a generator. It yields a request and is sent the response, or it yields a nonempty list of other
coroutines and is sent the list of their results.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from rulewood.core.array_types import IntArray
from rulewood.grower.rank_encoding import RankedInstances
from rulewood.training.distributed.shards import NodeInstances, NodePath, Shard
from rulewood.training.distributed.workers import ResultHandle, WorkerPool, map_and_fetch

type NodeCoroutine[T] = Generator[Any, Any, T]

# These limit the size of the counts that one shard returns in one round.
_MAX_COUNT_REQUESTS_PER_ROUND = 32
_MAX_COUNT_BYTES_PER_ROUND = 16 << 20
_GATHER_BATCHES_PER_THREAD = 2


class CountRequest(NamedTuple):
    """A request to call `function` on a node's instances in each shard. The response is the sum of the results."""

    path: NodePath
    function: Callable[[Shard, NodeInstances], IntArray]


class GatherRequest(NamedTuple):
    """A request to gather a small node's instances on one worker. The response is the result of `function` on them."""

    path: NodePath
    instance_count: int
    function: Callable[[RankedInstances], Any]


@dataclass(eq=False)
class _Task:
    """A coroutine that has not finished."""

    coroutine: NodeCoroutine[Any]
    parent: _Task | None = None
    index: int = 0  # in the list of coroutines that the parent yielded
    request: Any = None  # the value that the coroutine last yielded
    child_results: dict[int, Any] = field(default_factory=dict)


def run_coroutine[T](
    coroutine: NodeCoroutine[T],
    workers: WorkerPool,
    shards: Sequence[ResultHandle],
    max_instances: int,
    histogram_bytes: int,
) -> T:
    """Run `coroutine` and all coroutines that it starts, and return its result.

    Args:
        coroutine: The coroutine of the root node.
        workers: The pool that holds the shards.
        shards: Handles that each refer to a `Shard`.
        max_instances: The maximum number of instances to gather for one task on a worker.
        histogram_bytes: The size of one node's histograms for all fields.
    """
    count_batch_size = min(max(_MAX_COUNT_BYTES_PER_ROUND // histogram_bytes, 1), _MAX_COUNT_REQUESTS_PER_ROUND)
    # Each ready task is paired with the value to send to its coroutine.
    ready_tasks: list[tuple[_Task, Any]] = [(_Task(coroutine), None)]
    count_tasks: list[_Task] = []
    gather_tasks: list[_Task] = []
    while True:
        while ready_tasks:
            task, response = ready_tasks.pop()
            try:
                task.request = task.coroutine.send(response)
            except StopIteration as stop:
                result: T = stop.value
                parent = task.parent
                if parent is None:
                    return result
                parent.child_results[task.index] = result
                child_count = len(parent.request)
                if len(parent.child_results) == child_count:
                    ready_tasks.append((parent, [parent.child_results.pop(index) for index in range(child_count)]))
                continue
            if isinstance(task.request, list):
                ready_tasks += [(_Task(child, task, index), None) for index, child in enumerate(task.request)]
            elif isinstance(task.request, CountRequest):
                count_tasks.append(task)
            else:
                gather_tasks.append(task)

        if count_tasks:
            batch = count_tasks[-count_batch_size:]
            del count_tasks[-count_batch_size:]
            ready_tasks += _serve_count_requests(batch, workers, shards)
        else:
            batches = _pop_gather_batches(
                gather_tasks, _GATHER_BATCHES_PER_THREAD * workers.thread_count, max_instances
            )
            ready_tasks += _serve_gather_requests(batches, workers, shards)


def _serve_count_requests(
    tasks: list[_Task], workers: WorkerPool, shards: Sequence[ResultHandle]
) -> list[tuple[_Task, IntArray]]:
    """Return each task with the response to its `CountRequest`."""
    requests = [task.request for task in tasks]
    shard_results = map_and_fetch(workers, partial(_count_in_shard, requests), shards)
    totals = next(shard_results)
    for counts in shard_results:
        totals = list(map(np.add, totals, counts, strict=True))
    return list(zip(tasks, totals, strict=True))


def _count_in_shard(requests: list[CountRequest], shard: Shard) -> list[IntArray]:
    instances_by_path = shard.find_node_instances({request.path for request in requests})
    return [request.function(shard, instances_by_path[request.path]) for request in requests]


def _pop_gather_batches(tasks: list[_Task], max_batches: int, max_instances: int) -> list[list[_Task]]:
    """Remove up to `max_batches` batches from the end of `tasks`, each with at most `max_instances` instances."""
    batches = []
    for _ in range(max_batches):
        batch = []
        capacity = max_instances
        while tasks and tasks[-1].request.instance_count <= capacity:
            task = tasks.pop()
            batch.append(task)
            capacity -= task.request.instance_count
        if batch:
            batches.append(batch)
    return batches


def _serve_gather_requests(
    batches: list[list[_Task]], workers: WorkerPool, shards: Sequence[ResultHandle]
) -> list[tuple[_Task, Any]]:
    """Return each task with the response to its `GatherRequest`."""
    request_batches = [[task.request for task in batch] for batch in batches]
    handles = _submit_gather_batches(request_batches, workers, shards)
    responses = [response for batch_responses in workers.fetch_results(handles) for response in batch_responses]
    tasks = [task for batch in batches for task in batch]
    return list(zip(tasks, responses, strict=True))


def _submit_gather_batches(
    batches: list[list[GatherRequest]], workers: WorkerPool, shards: Sequence[ResultHandle]
) -> list[ResultHandle]:
    """Submit one task per batch, and return their handles. The instances move directly between workers.

    The intermediate handles are released on return, so that the workers can free the copied instances early.
    """
    path_batches = [[request.path for request in batch] for batch in batches]
    shard_extracts = workers.map_tasks(partial(_extract_from_shard, path_batches), shards)
    handles = []
    for batch_index, batch in enumerate(batches):
        functions = [request.function for request in batch]
        batch_fragments = workers.map_tasks(itemgetter(batch_index), shard_extracts)
        handles.append(workers.submit_task(partial(_call_on_gathered_instances, functions), *batch_fragments))
    return handles


def _extract_from_shard(path_batches: list[list[NodePath]], shard: Shard) -> list[list[RankedInstances]]:
    instances_by_path = shard.find_node_instances({path for paths in path_batches for path in paths})
    return [[shard.take_instances(instances_by_path[path]) for path in paths] for paths in path_batches]


def _call_on_gathered_instances(
    functions: list[Callable[[RankedInstances], Any]], *fragments_by_shard: list[RankedInstances]
) -> list[Any]:
    """Call each function on its node's instances. Each shard supplies one fragment per function."""
    return [
        function(_concatenate_instances(fragments))
        for function, *fragments in zip(functions, *fragments_by_shard, strict=True)
    ]


def _concatenate_instances(fragments: Sequence[RankedInstances]) -> RankedInstances:
    ranks = np.concatenate([fragment.ranks for fragment in fragments], axis=1)
    packed_labels = np.concatenate([fragment.packed_labels for fragment in fragments])
    return RankedInstances(ranks, packed_labels)
