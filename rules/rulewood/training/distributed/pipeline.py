"""Train a rule set on a distributed dataset, and evaluate it on the workers."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add

import numpy as np

from rulewood.core.array_types import IntArray
from rulewood.core.errors import format_list
from rulewood.core.options import Options
from rulewood.data.roles import Role
from rulewood.data.target_leakage import flag_target_leakage
from rulewood.evaluation.histograms import Histogram
from rulewood.evaluation.report import Report, Search
from rulewood.fitting.pipeline import fit_model
from rulewood.grower.rank_encoding import RankEncoder
from rulewood.inference.batch_prediction import find_rule_nodes
from rulewood.model.node_counts import NodeCounts
from rulewood.model.tree_model import TreeModel, compute_node_counts
from rulewood.ruleset import RuleSet
from rulewood.training.assessment import EvaluationBatch, build_report, predict_evaluation_batch
from rulewood.training.distributed.context import DistributedTrainingContext
from rulewood.training.distributed.digests import MAX_DISTINCT_VALUES
from rulewood.training.distributed.holdout import DistributedDataset, TrainHoldoutSplit
from rulewood.training.distributed.workers import WorkerPool


def train_distributed(
    workers: WorkerPool,
    dataset: DistributedDataset,
    roles: Sequence[Role],
    options: Options,
    max_instances: int,
    progress: Callable[[float], None] = lambda fraction: None,
) -> tuple[RuleSet, list[Histogram]]:
    """Return the trained rule set, and each field's histogram of training values for drift monitoring.

    Args:
        workers: The pool that holds the dataset.
        dataset: The result of `split_distributed_table`.
        roles: The column roles from `build_distributed_table`.
        options: Options that have passed `check_distributed_options`.
        max_instances: The maximum number of instances to gather in one process at a time.
        progress: Receives the completed fraction of the tree's growth.
    """
    context = DistributedTrainingContext.from_dataset(workers, dataset, options, max_instances, progress)
    model, search = fit_model(context)
    report = _build_distributed_report(context, model, roles, search)
    holdout_counts = None
    if dataset.holdout_row_count:
        holdout_counts = reduce(add, context.map_partitions(partial(_count_holdout_rows, model)))
    histograms = _build_drift_histograms(context)
    return RuleSet(model, holdout_counts, report), histograms


def _build_distributed_report(
    context: DistributedTrainingContext, model: TreeModel, roles: Sequence[Role], search: Search | None
) -> Report:
    dataset = context.dataset
    report = build_report(
        model,
        flag_target_leakage(dataset.sample, roles),
        search,
        (context.row_count, dataset.holdout_row_count),
        context.map_partitions(partial(_predict_holdout_rows, model)) if dataset.holdout_row_count else (),
        lambda: context.map_partitions(partial(_predict_training_rows, model)),
    )
    if not dataset.quantized_fields:
        return report
    note = (
        f"On a cluster, a field with over {MAX_DISTINCT_VALUES:,} different values is cut only at quantiles, so these "
        f"rules may differ from one machine's. That applied to {format_list(dataset.quantized_fields)}."
    )
    return report.model_copy(update={"notes": [*report.notes, note]})


def _build_drift_histograms(context: DistributedTrainingContext) -> list[Histogram]:
    rank_encoder = context.rank_encoder
    row_counts = reduce(add, context.map_partitions(partial(_count_rows_by_rank, rank_encoder)))
    row_counts_by_field = np.split(row_counts, rank_encoder.field_offsets[1:-1])
    return [
        Histogram.from_values(field, rank_encoder.get_field_values(field_index), row_counts_by_field[field_index])
        for field_index, field in enumerate(context.dataset.schema.fields)
    ]


def _predict_training_rows(model: TreeModel, partition: TrainHoldoutSplit) -> EvaluationBatch:
    return predict_evaluation_batch(model, partition.training)


def _predict_holdout_rows(model: TreeModel, partition: TrainHoldoutSplit) -> EvaluationBatch:
    return predict_evaluation_batch(model, partition.holdout)


def _count_holdout_rows(model: TreeModel, partition: TrainHoldoutSplit) -> NodeCounts:
    table = partition.holdout
    return compute_node_counts(table, model.tree, model.node_count, find_rule_nodes(model, table.values))


def _count_rows_by_rank(rank_encoder: RankEncoder, partition: TrainHoldoutSplit) -> IntArray:
    """Return the number of training rows with each rank, concatenated over the fields."""
    ranks_by_field = rank_encoder.encode_ranks(partition.training.values)
    rank_counts = np.diff(rank_encoder.field_offsets)
    return np.concatenate(
        [
            np.bincount(ranks, minlength=rank_count)
            for ranks, rank_count in zip(ranks_by_field, rank_counts, strict=True)
        ]
    )
