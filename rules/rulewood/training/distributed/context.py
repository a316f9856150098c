"""A `TrainingContext` whose rows are on workers, so that tuning, pruning and constraints run the local code."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.options import Options
from rulewood.core.tree import NO_INDEX, Tree, find_heaviest_children
from rulewood.data.table import Table
from rulewood.fitting.context import TrainingContext, compute_weighted_counts
from rulewood.fitting.missing_values import MissingValueEncoder
from rulewood.fitting.thresholds import SplitGaps, compute_split_gaps
from rulewood.grower.params import MAX_FINITE_THRESHOLD, TreeParams, WeightedSample
from rulewood.grower.rank_encoding import RankedInstances, RankEncoder
from rulewood.grower.routing import compute_missing_losses, find_leaves, select_missing_branches
from rulewood.grower.subtrees import SubtreeLearner
from rulewood.grower.weights import UNIT_WEIGHT
from rulewood.model.node_counts import NodeCounts
from rulewood.model.tree_model import TreeModel, compute_node_counts
from rulewood.training.distributed.builder import DistributedNode, DistributedTreeBuilder
from rulewood.training.distributed.holdout import DistributedDataset, TrainHoldoutSplit, concatenate_tables
from rulewood.training.distributed.scheduler import run_coroutine
from rulewood.training.distributed.shards import Shard
from rulewood.training.distributed.validation import check_distributed_options
from rulewood.training.distributed.workers import WorkerPool, map_and_fetch


@dataclass(frozen=True, eq=False)
class DistributedTrainingContext(TrainingContext):
    """A context that runs every pass over the rows on the workers.

    Its `table` is a placeholder with one row per class, whose weight is the number of training rows in that class.
    Its values are NaN in the fields that have a missing value in any partition, and 0 in the others.
    """

    workers: WorkerPool
    dataset: DistributedDataset
    max_instances: int  # the most that may be gathered in one process
    encoder: MissingValueEncoder  # the workers apply it to their rows, so that they have the columns of `sample`

    @classmethod
    def from_dataset(
        cls,
        workers: WorkerPool,
        dataset: DistributedDataset,
        options: Options,
        max_instances: int,
        progress: Callable[[float], None],
    ) -> DistributedTrainingContext:
        """Resolve the defaults of `options` for the schema and the class counts of `dataset`."""
        classes = np.flatnonzero(dataset.class_counts)
        values = np.zeros((len(dataset.distinct_values), len(classes)))
        values[[field.has_missing for field in dataset.schema.fields]] = np.nan
        weights = dataset.class_counts[classes].astype(np.float64)
        placeholder_table = Table(dataset.schema, values, classes, weights=weights)
        local_context = TrainingContext.from_table(placeholder_table, options, progress)
        encoder = MissingValueEncoder.from_sample(local_context.sample, enabled=False)
        return cls(
            **vars(local_context), workers=workers, dataset=dataset, max_instances=max_instances, encoder=encoder
        )

    @property
    def row_count(self) -> int:
        """The number of training rows in all partitions."""
        return int(self.dataset.class_counts.sum())

    @property
    def class_row_counts(self) -> IntArray:
        """The number of training rows in each class, over all partitions."""
        return self.dataset.class_counts

    @cached_property
    def rank_encoder(self) -> RankEncoder:
        """The mapping from values to ranks that all workers share, for the columns of `sample`."""
        distinct_values = []
        for field_index, fill_value in zip(self.encoder.field_indices, self.encoder.fill_values, strict=True):
            values = self.dataset.distinct_values[field_index]
            distinct_values.append(values if np.isnan(fill_value) else np.union1d(values, fill_value))
        return RankEncoder.from_distinct_values(
            distinct_values, self.sample, self.row_count, self.tree_params.use_mdl_correction
        )

    def map_partitions[T](self, function: Callable[[TrainHoldoutSplit], T]) -> Iterator[T]:
        """Call `function` on each partition on its worker, and return an iterator over the results."""
        return map_and_fetch(self.workers, function, self.dataset.partitions)

    def replace_options(self, options: Options) -> DistributedTrainingContext:
        """Return a new context for the same partitions, or raise `DataError` if `options` are unsupported."""
        check_distributed_options(options, self.dataset.schema.target.name)
        return self.from_dataset(self.workers, self.dataset, options, self.max_instances, self.progress)

    def encode_missing_values(self, encoder: MissingValueEncoder) -> DistributedTrainingContext:
        """Return a copy whose workers apply `encoder` in each pass, so that they store no second copy of the rows."""
        return replace(self, sample=encoder.encode_sample(self.sample), encoder=encoder)

    def gather_rows(self, select_rows: Callable[[Table], Table]) -> Table:
        """Call `select_rows` on each partition's training rows, and concatenate the results in this process."""
        return concatenate_tables(list(self.map_partitions(partial(_select_training_rows, select_rows))))

    def build_cost_weighted_tree(
        self, sample: WeightedSample, tree_params: TreeParams, confidence: float | None
    ) -> Tree:
        """Grow a tree on all training rows of the workers. `sample` supplies only the classes."""
        packed_label_by_class = self._pack_class_labels(sample)
        create_shard = partial(_create_shard, self.encoder, self.rank_encoder, packed_label_by_class)
        shards = self.workers.map_tasks(create_shard, self.dataset.partitions)
        finished_weight = 0.0

        def report_progress(node_weight: float) -> None:
            nonlocal finished_weight
            finished_weight += node_weight
            self.progress(min(finished_weight / self.row_count, 1))

        builder = DistributedTreeBuilder(
            learner=SubtreeLearner(self.rank_encoder, tree_params, confidence, not self.has_missing_values),
            missing_field_mask=np.isnan(self.sample.values).any(axis=1),
            max_local_instances=self.max_instances,
            on_node_finished=report_progress,
        )
        coroutine = builder.grow_subtree(DistributedNode(path=(), instance_count=self.row_count))
        rank_count = int(self.rank_encoder.field_offsets[-1])
        histogram_bytes = rank_count * (sample.class_count + 1) * np.dtype(np.int64).itemsize
        tree = run_coroutine(coroutine, self.workers, shards, self.max_instances, histogram_bytes).tree
        if self.options.algorithm == "tuned":
            # Its probabilities come from the node weights, so those must be the weights of the rows at each node.
            tree = self._align_thresholds_to_quantiles(tree)
        return replace(tree, unknown=find_heaviest_children(tree.parent, tree.weights))

    def fit_missing_branches(self, tree: Tree) -> Tree:
        """Choose each split's branch for unknown values, repeating passes over the workers until none changes.

        Only the splits above a node determine which rows reach it, so each pass finalizes at least one more level.
        """
        if not self.has_missing_values:
            return tree
        class_losses = self.compute_node_class_losses(tree)
        while True:
            compute_losses = partial(_compute_partition_missing_losses, self.encoder, tree, class_losses)
            partition_losses = self.map_partitions(compute_losses)
            updated_tree = select_missing_branches(tree, reduce(_add_missing_losses, partition_losses))
            if (updated_tree.unknown == tree.unknown).all():
                return updated_tree
            tree = updated_tree

    def recompute_weights(self, tree: Tree) -> Tree:
        """Return `tree` with its node weights counted on the workers."""
        partition_weights = self.map_partitions(partial(_compute_partition_weights, self.encoder, tree))
        return replace(tree, weights=reduce(add, partition_weights))

    def compute_split_gaps(self, tree: Tree) -> SplitGaps:
        """Return the training values on either side of each threshold of `tree`, over all partitions."""
        partition_gaps = self.map_partitions(partial(_compute_partition_gaps, tree, self.options.uses_blending))
        return reduce(SplitGaps.merge_with, partition_gaps)

    def build_model(self, tree: Tree) -> TreeModel:
        """Return the model of `tree`, with the training rows counted on the workers."""
        counts = reduce(add, self.map_partitions(partial(_count_partition_rows, tree)))
        return TreeModel.from_counts(self.table.schema, self.options, tree, counts, self.calibration)

    def _align_thresholds_to_quantiles(self, tree: Tree) -> Tree:
        """Lower each threshold on a quantized field to a quantile, at which it splits the rows as the grower did.

        The grower sees each value as the next quantile above it, so a midpoint would move rows to the low branch.
        """
        fields = self.dataset.schema.fields
        thresholds = tree.threshold.copy()
        for column_index, field_index in enumerate(self.encoder.field_indices):
            if fields[field_index].name in self.dataset.quantized_fields:
                quantiles = self.rank_encoder.get_field_values(column_index)
                # The largest finite threshold separates the missing values from all others.
                node_mask = (tree.field == column_index) & (thresholds < MAX_FINITE_THRESHOLD)
                thresholds[node_mask] = quantiles[quantiles.searchsorted(thresholds[node_mask], side="right") - 1]
        return replace(tree, threshold=thresholds)

    def _pack_class_labels(self, sample: WeightedSample) -> IntArray:
        """Return the packed label of one row of each class, including the class's cost weight."""
        unit_sample = sample._replace(weights=np.full(len(sample.classes), UNIT_WEIGHT))
        packed_labels = np.zeros(sample.class_count, np.int64)
        packed_labels[sample.classes] = self.apply_cost_weights(unit_sample).packed_labels
        return packed_labels


def _select_training_rows(select_rows: Callable[[Table], Table], partition: TrainHoldoutSplit) -> Table:
    return select_rows(partition.training)


def _build_partition_sample(encoder: MissingValueEncoder, partition: TrainHoldoutSplit) -> WeightedSample:
    table = partition.training
    sample = WeightedSample.from_arrays(
        table.values, table.schema.category_counts, table.class_indices, table.class_count
    )
    return encoder.encode_sample(sample)


def _create_shard(
    encoder: MissingValueEncoder,
    rank_encoder: RankEncoder,
    packed_label_by_class: IntArray,
    partition: TrainHoldoutSplit,
) -> Shard:
    sample = _build_partition_sample(encoder, partition)
    ranks = rank_encoder.encode_ranks(sample.values)
    return Shard(rank_encoder, RankedInstances(ranks, packed_label_by_class[sample.classes]))


def _compute_partition_weights(encoder: MissingValueEncoder, tree: Tree, partition: TrainHoldoutSplit) -> FloatArray:
    """Return the node weights of one partition. They are whole numbers, so their sum does not depend on the order."""
    return compute_weighted_counts(tree, _build_partition_sample(encoder, partition))


def _compute_partition_gaps(tree: Tree, uses_blending: bool, partition: TrainHoldoutSplit) -> SplitGaps:
    return compute_split_gaps(tree, partition.training.values, uses_blending)


def _count_partition_rows(tree: Tree, partition: TrainHoldoutSplit) -> NodeCounts:
    table = partition.training
    return compute_node_counts(table, tree, len(tree.parent), find_leaves(tree, table.values))


def _compute_partition_missing_losses(
    encoder: MissingValueEncoder, tree: Tree, class_losses: FloatArray, partition: TrainHoldoutSplit
) -> IntArray:
    return compute_missing_losses(tree, _build_partition_sample(encoder, partition), class_losses)


def _add_missing_losses(first: IntArray, second: IntArray) -> IntArray:
    """Add two results of `compute_missing_losses`, in which NO_INDEX means that no row had a missing value."""
    return np.where(first == NO_INDEX, second, first + second.clip(0))
