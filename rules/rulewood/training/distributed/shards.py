"""One partition's rank-encoded training rows, and the routing that finds a node's instances among them."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import IntArray
from rulewood.core.tree import Tree
from rulewood.grower.rank_encoding import RankedInstances, RankEncoder, accumulate_histogram, scale_label_weights
from rulewood.grower.routing import find_leaves
from rulewood.grower.weights import CLASS_BITS, CLASS_MASK


class PathStep(NamedTuple):
    """One split on the path to a node, and the branch that the path follows. It is hashable."""

    field_index: int
    branch_by_rank: bytes  # a uint16 array of the branch for each rank, from 1; 0 for the rank of missing values
    branch: int
    branch_fraction: float  # the fraction of a missing value's weight that follows `branch`, computed over all shards


type NodePath = tuple[PathStep, ...]


class NodeInstances(NamedTuple):
    """The instances of one shard that reach a node. Both arrays have shape (instance_count,)."""

    row_indices: IntArray
    packed_labels: IntArray


class Shard:
    """The training rows of one partition. A shard stays on its worker while the tree grows."""

    def __init__(self, rank_encoder: RankEncoder, rows: RankedInstances) -> None:
        self._rank_encoder = rank_encoder
        self._rows = rows
        # The result of the latest lookup, since the next one is usually for the children of those nodes.
        self._cached_instances: dict[NodePath, NodeInstances] = {}

    def __sizeof__(self) -> int:
        # The cache adds about two arrays with the size of the labels.
        return self._rows.ranks.nbytes + 3 * self._rows.packed_labels.nbytes

    def find_node_instances(self, paths: Collection[NodePath]) -> dict[NodePath, NodeInstances]:
        """Return the instances that reach the end of each path. Paths share the work for their common prefix."""
        packed_labels = self._rows.packed_labels
        root_instances = NodeInstances(np.arange(len(packed_labels)), packed_labels)
        known_instances = {(): root_instances, **self._cached_instances}
        paths_by_prefix = defaultdict(list)
        for path in paths:
            prefix = path
            while prefix not in known_instances:
                prefix = prefix[:-1]
            paths_by_prefix[prefix].append(path)

        instances_by_path = {}
        stack = [(len(prefix), known_instances[prefix], group) for prefix, group in paths_by_prefix.items()]
        while stack:
            depth, instances, group = stack.pop()
            paths_by_step = defaultdict(list)
            for path in group:
                if len(path) == depth:
                    instances_by_path[path] = instances
                else:
                    paths_by_step[path[depth]].append(path)
            for step, child_instances in self._route_instances(instances, paths_by_step):
                stack.append((depth + 1, child_instances, paths_by_step[step]))
        self._cached_instances = instances_by_path
        return instances_by_path

    def take_instances(self, instances: NodeInstances) -> RankedInstances:
        """Return a copy of the ranks of `instances` in all fields, with their labels."""
        return RankedInstances(self._rows.ranks.take(instances.row_indices, axis=1), instances.packed_labels)

    def compute_histograms(self, instances: NodeInstances, field_indices: Collection[int]) -> IntArray:
        """Return the concatenated histograms of the fields, with shape (total rank count, class_count + 1).

        For each rank, the columns hold the fixed-point weight of each class, and then the number of instances.
        """
        histograms = []
        for field_index in field_indices:
            rank_count = len(self._rank_encoder.get_field_values(field_index))
            histogram = np.zeros((rank_count, self._rank_encoder.class_count + 1), np.int64)
            accumulate_histogram(self._rows.ranks[field_index], *instances, histogram)
            histograms.append(histogram)
        return np.concatenate(histograms)

    def compute_leaf_weights(self, instances: NodeInstances, tree: Tree) -> IntArray:
        """Return the fixed-point class weights at the leaves, with shape (node_count + route_count, class_count).

        Each slot that leads to an empty leaf counts as a separate leaf, in the row `node_count + route index`. The
        fields that `tree` splits on must have no missing values.
        """
        node_count = len(tree.parent)
        sample = self._rank_encoder.decode_sample(self.take_instances(instances))
        leaf_indices = find_leaves(tree, sample.values)

        in_empty_leaf = np.flatnonzero(tree.weights.sum(axis=1)[leaf_indices] == 0)
        parents = tree.parent[leaf_indices[in_empty_leaf]]
        category_codes = sample.values[tree.field[parents], in_empty_leaf]
        leaf_indices[in_empty_leaf] = node_count + tree.first_route[parents] + category_codes

        leaf_weights = np.zeros((node_count + len(tree.routes), sample.class_count), np.int64)
        flat_indices = leaf_indices * sample.class_count + (instances.packed_labels & CLASS_MASK)
        np.add.at(leaf_weights.ravel(), flat_indices, instances.packed_labels >> CLASS_BITS)
        return leaf_weights

    def _route_instances(
        self, instances: NodeInstances, steps: Collection[PathStep]
    ) -> Iterator[tuple[PathStep, NodeInstances]]:
        """Yield each step with the `instances` that follow it. Those with a missing value get a fractional weight."""
        steps_by_split = defaultdict(list)
        for step in steps:
            steps_by_split[step.field_index, step.branch_by_rank].append(step)
        for (field_index, branch_by_rank), split_steps in steps_by_split.items():
            branch_lookup = np.frombuffer(branch_by_rank, np.uint16)
            branches = branch_lookup.take(self._rows.ranks[field_index].take(instances.row_indices))
            order = branches.argsort(kind="stable")
            max_branch = max(step.branch for step in split_steps)
            branch_ends = np.bincount(branches, minlength=max_branch + 1).cumsum()
            missing_count = branch_ends[0]
            for step in split_steps:
                known_indices = order[branch_ends[step.branch - 1] : branch_ends[step.branch]]
                indices = np.append(order[:missing_count], known_indices)
                packed_labels = instances.packed_labels.take(indices)
                scale_label_weights(packed_labels[:missing_count], step.branch_fraction)
                yield step, NodeInstances(instances.row_indices.take(indices), packed_labels)
