"""Train on a cluster, whose workers read the source's rows and keep them in their own memory."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from rulewood.core import DEFAULT_HOLDOUT, FieldKind
from rulewood.data import Table
from rulewood.evaluation import build_data_profile
from rulewood.ruleset import RuleSet
from rulewood.training.distributed import (
    Partition,
    ResultHandle,
    WorkerPool,
    build_distributed_table,
    check_distributed_options,
    map_and_fetch,
    split_distributed_table,
    train_distributed,
)
from rulewood_service.errors import SourceError
from rulewood_service.sources.key_partitioning import KeyPartitioning, partition_by_key
from rulewood_service.sources.layout import SourceLayout, build_source_layout
from rulewood_service.sources.relation import Relation
from rulewood_service.spec import Spec
from rulewood_service.store.database import AnyStore
from rulewood_service.store.versions.training_sets import TrainingSet
from rulewood_service.workflows.datasets.profile import ReadPlan, open_read_plan
from rulewood_service.workflows.progress import ProgressReporter
from rulewood_service.workflows.registry.queries import VersionDetail
from rulewood_service.workflows.scoring.distributed import RangeOpener, connect_cluster


def train_on_cluster(
    address: str,
    store: AnyStore,
    spec: Spec,
    previous_version: VersionDetail | None,
    progress: ProgressReporter,
    report_growth: Callable[[float], None],
    on_sample: Callable[[Table], None] = lambda sample: None,
) -> tuple[Spec, RuleSet, SourceLayout, TrainingSet]:
    """Train on the cluster whose scheduler is at `address`.

    `report_growth` is called with the completed fraction of tree growing, and `on_sample` with a sample of all rows.

    Returns:
        The spec to store, the rule set, the source's layout, and the summary of the training rows.
    """
    check_distributed_options(spec.options, spec.target)
    with connect_cluster(store, spec, address) as (cluster, open_range):
        with open_read_plan(store, spec, previous_version, progress) as plan:
            progress.update_stage("Finding key ranges")
            relation = plan.relation
            assert isinstance(relation, Relation)  # `connect_cluster` refuses a file.
            options = plan.spec.options
            compute_partition_size = partial(cluster.compute_partition_size, column_count=len(relation.column_types))
            partitioning = partition_by_key(relation, options.key, compute_partition_size)
        table, roles, columns = build_distributed_table(
            cluster,
            # Binding these handles to a name would keep the raw partitions in the workers' memory.
            _read_partitions(cluster, open_range, partitioning, plan, progress),
            spec.target,
            plan.read_options,
            plan.kinds,
            plan.exclusion_reasons,
        )
        if not options.specifies_split:
            progress.add_note("A cluster does not detect copied rows or repeated entities. Rows are held out by key.")
        resolved_spec = plan.resolve_spec(table.schema)
        holdout_fraction = DEFAULT_HOLDOUT if options.holdout is None else options.holdout
        holdout_split = split_distributed_table(cluster, table, holdout_fraction)
        del table  # This lets the workers free the unsplit table.
        on_sample(holdout_split.sample)
        report_growth(0)
        ruleset, histograms = train_distributed(
            cluster, holdout_split, roles, options, partitioning.partition_size, report_growth
        )
    layout = build_source_layout(ruleset, relation, columns)
    data_profile = build_data_profile(holdout_split.sample, ruleset.report.training_rows + ruleset.report.holdout_rows)
    training_set = TrainingSet(
        fingerprint=holdout_split.fingerprint, histograms=histograms, lots=[], data_profile=data_profile
    )
    return resolved_spec, ruleset, layout, training_set


def _read_partitions(
    workers: WorkerPool,
    open_range: RangeOpener,
    partitioning: KeyPartitioning,
    plan: ReadPlan,
    progress: ProgressReporter,
) -> list[ResultHandle]:
    """Read each key range on a worker, and return handles to the partitions.

    A partition that is lost with its worker is read again, and must then have the same checksum as before.
    """
    read_partition = partial(_read_partition, open_range, plan.skipped_columns, plan.kinds, plan.spec.options.key)
    handles = workers.map_tasks(read_partition, partitioning.conditions)
    checksums = []
    read_row_count = 0
    for row_count, checksum in map_and_fetch(workers, _summarize_partition, handles):
        checksums.append(checksum)
        read_row_count += row_count
        progress.update_stage("Reading rows", read_row_count, partitioning.row_count)
    partitioning.check_row_count(read_row_count)
    return [
        workers.submit_task(partial(_verify_checksum, checksum), handle)
        for checksum, handle in zip(checksums, handles, strict=True)
    ]


def _read_partition(
    open_range: RangeOpener,
    skipped_columns: Collection[str],
    kinds: Mapping[str, FieldKind],
    key_columns: Sequence[str],
    condition: str,
) -> Partition:
    with open_range(condition) as relation:
        columns, key_hashes = relation.read_columns(skipped_columns, kinds, key_columns, lambda row_count: None)
    assert key_hashes is not None
    return Partition(columns, key_hashes)


def _summarize_partition(partition: Partition) -> tuple[int, int]:
    """Return a partition's row count and checksum."""
    return len(partition.keys), partition.compute_checksum()


def _verify_checksum(expected_checksum: int, partition: Partition) -> Partition:
    if partition.compute_checksum() != expected_checksum:
        raise SourceError(
            "A worker was lost, and its rows have changed since it read them. Nothing was stored. "
            "Train again, on a table that does not change during training."
        )
    return partition
