"""Train on a table whose partitions are held by the workers of a cluster. docs/cluster.md explains the method.

The workers compute counts, from which the same grower and pruning code as on one machine choose the splits. A caller
runs `check_distributed_options`, `build_distributed_table`, `split_distributed_table` and `train_distributed`, in that
order, with any implementation of `WorkerPool`.
"""

lazy from rulewood.training.distributed.holdout import split_distributed_table
lazy from rulewood.training.distributed.partitions import Partition, build_distributed_table
lazy from rulewood.training.distributed.pipeline import train_distributed
lazy from rulewood.training.distributed.validation import check_distributed_options
lazy from rulewood.training.distributed.workers import ResultHandle, WorkerPool, map_and_fetch

__all__ = [
    "Partition",
    "ResultHandle",
    "WorkerPool",
    "build_distributed_table",
    "check_distributed_options",
    "map_and_fetch",
    "split_distributed_table",
    "train_distributed",
]
