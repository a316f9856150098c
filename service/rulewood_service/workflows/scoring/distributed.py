"""Connect to the cluster that reads a source, and distribute batch scoring among its workers."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from rulewood_service.databases.registry import get_dialect
from rulewood_service.errors import SourceError
from rulewood_service.sources.base import RowSource
from rulewood_service.sources.key_partitioning import open_key_range, partition_by_key
from rulewood_service.sources.relation import Relation
from rulewood_service.spec import Source
from rulewood_service.store.database import AnyStore
from rulewood_service.workflows.datasets.loader import resolve_source
from rulewood_service.workflows.progress import ProgressReporter
from rulewood_service.workflows.scoring.batch_scorer import BatchScorer, ScoringSummary

# Dask is optional, and slow to import.
lazy from rulewood_service.cluster import Cluster, connect_to_cluster

# Opens the rows that match a SQL condition, on whichever machine it is called.
type RangeOpener = Callable[[str], AbstractContextManager[RowSource]]
# Runs a scorer over its relation, and yields a result for each batch.
type BatchEncoder[Batch] = Callable[[BatchScorer], Iterator[Batch]]


@contextmanager
def connect_cluster(store: AnyStore, source: Source, address: str) -> Iterator[tuple[Cluster, RangeOpener]]:
    """Connect to the scheduler at `address`, and yield the cluster and a function that opens ranges of `source`."""
    url = resolve_source(store, source.source, source.password_env).url
    if url is None:
        raise SourceError(
            "--cluster needs a database as --source, not a file. Load it into one with `rulewood import`."
        )
    get_dialect(url).check_generated_sql("--cluster")
    with connect_to_cluster(address) as cluster:
        yield cluster, partial(open_key_range, url, source)


def score_on_cluster[Batch](
    cluster: Cluster,
    open_range: RangeOpener,
    scorer: BatchScorer,
    encode_batches: BatchEncoder[Batch],
    progress: ProgressReporter,
) -> Iterator[Batch]:
    """Run `encode_batches` on the workers for each key range, and yield its results in the order of the ranges.

    The workers' row counts and errors are merged into `scorer`.
    """
    compute_partition_size = partial(cluster.compute_partition_size, column_count=len(scorer.relation.column_types))
    key_columns = scorer.key_columns if scorer.has_key else ()
    assert isinstance(scorer.relation, Relation)  # `connect_cluster` refuses a file.
    partitioning = partition_by_key(scorer.relation, key_columns, compute_partition_size)
    # Shared data may be spilled to a worker's disk, so it must not include `open_range`, which holds the password.
    shared_functions = (scorer.create_worker_factory(), encode_batches)
    shared_handle = cluster.submit_task(partial(tuple, shared_functions))
    # Only a few ranges are submitted at a time, so that results do not accumulate on the workers.
    window_size = 2 * cluster.thread_count
    for start in range(0, len(partitioning.conditions), window_size):
        tasks = [
            partial(_score_key_range, open_range, condition)
            for condition in partitioning.conditions[start : start + window_size]
        ]
        # The handles are not bound to a name, which would keep their results on the workers during the next window.
        for batches, summary in cluster.fetch_results([cluster.submit_task(task, shared_handle) for task in tasks]):
            yield from batches
            scorer.merge_summary(summary)
            progress.update_stage("Scoring", scorer.row_count, partitioning.row_count)
    partitioning.check_row_count(scorer.row_count)


def _score_key_range[Batch](
    open_range: RangeOpener,
    condition: str,
    shared_functions: tuple[Callable[[RowSource], BatchScorer], BatchEncoder[Batch]],
) -> tuple[list[Batch], ScoringSummary]:
    """Score the rows that match `condition`. This runs on a cluster worker."""
    create_scorer, encode_batches = shared_functions
    with open_range(condition) as relation:
        scorer = create_scorer(relation)
        batches = list(encode_batches(scorer))
        return batches, scorer.build_summary()
