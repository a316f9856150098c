"""The baselines for drift detection: a coarse histogram of each field, and row counts for segments of the tree."""

from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import pairwise

import numpy as np
from pydantic import NonNegativeInt

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.conditions import Condition
from rulewood.core.schema import Field, FrozenModel, Schema
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.core.values import Value, format_value
from rulewood.data.table import Table
from rulewood.inference.engine import Engine

_DECILES = np.arange(1, 10) / 10
_MAX_CATEGORY_BINS = 20
_TARGET_SEGMENT_COUNT = 24


class Histogram(FrozenModel):
    """The distribution of one field in the training rows."""

    field: str
    marks: list[Value]
    """The inclusive upper edge of each bin or, for a categorical field, the category of each bin."""
    counts: list[NonNegativeInt]
    """The row count of unknown values, then that of the bin of each of `marks`, then that of all other values."""

    @classmethod
    def from_values(cls, field: Field, values: FloatArray, row_counts: IntArray | None = None) -> Histogram:
        """Return a histogram with a bin for each decile, or for each of the most frequent categories.

        Args:
            field: The field that the values belong to.
            values: Encoded values, in which NaN is unknown.
            row_counts: The number of rows that each value represents. If it is passed, `values` must be ascending.
        """
        is_unknown = np.isnan(values)
        known_values = values[~is_unknown]
        if row_counts is None:
            known_row_counts = None
            known_count = len(known_values)
            unknown_count = len(values) - known_count
        else:
            known_row_counts = row_counts[~is_unknown]
            known_count = int(known_row_counts.sum())
            unknown_count = int(row_counts[is_unknown].sum())

        if field.kind == "category":
            category_counts = np.bincount(known_values.astype(np.int64), known_row_counts).astype(np.int64)
            encoded_marks, bin_counts = _compute_category_bins(category_counts)
            # The Good-Turing estimate (Good, 1953): unseen categories will be as frequent in new records as categories
            # with a single row are in training. So those rows move from the last bin to that of unknown values.
            singleton_count = int((category_counts == 1).sum()) - bin_counts.count(1)
            unknown_count += singleton_count
            known_count -= singleton_count
        else:
            encoded_marks, bin_counts = _compute_decile_bins(known_values, known_row_counts)
        other_count = known_count - sum(bin_counts)
        marks = [field.decode_value(mark) for mark in encoded_marks]
        return cls(field=field.name, marks=marks, counts=[unknown_count, *bin_counts, other_count])

    def is_compatible_with(self, schema: Schema) -> bool:
        """Return whether `schema` has the field, can encode all of `marks`, and `counts` has the matching length."""
        field = next((field for field in schema.fields if field.name == self.field), None)
        if field is None or len(self.counts) != len(self.marks) + 2:
            return False
        try:
            return all(field.encode_value(mark) is not None for mark in self.marks)
        except ValueError:
            return False

    def count_values(self, field: Field, values: FloatArray) -> IntArray:
        """Return the number of encoded `values` in each bin, in the order of `counts`."""
        encoded_marks = np.array([field.encode_value(mark) for mark in self.marks], np.float64)
        mark_count = len(encoded_marks)
        if field.kind == "category":
            mark_index_by_code = np.full(len(field.all_categories) + 1, mark_count)
            mark_index_by_code[encoded_marks.astype(np.int64)] = np.arange(mark_count)
            mark_indices = mark_index_by_code[np.nan_to_num(values).astype(np.int64)]
        else:
            mark_indices = encoded_marks.searchsorted(values)
        bin_indices = np.where(np.isnan(values), 0, mark_indices + 1)
        return np.bincount(bin_indices, minlength=mark_count + 2)

    def format_bin_labels(self, field: Field) -> list[str]:
        """Return a label for each bin except that of unknown values. For an ordered field, it is cumulative."""
        mark_texts = [format_value(mark) for mark in self.marks]
        if field.kind == "category":
            return [*mark_texts, "others"]
        if not mark_texts:
            return ["known"]
        return [*(f"<= {text}" for text in mark_texts), f"> {mark_texts[-1]}"]

    def format_bin_ranges(self, field: Field) -> list[str]:
        """Return the labels of `format_bin_labels`, with both edges for each inner bin of an ordered field."""
        labels = self.format_bin_labels(field)
        if field.kind != "category":
            labels[1:-1] = [f"> {low} to {high}" for low, high in pairwise(map(format_value, self.marks))]
        return labels


def build_histograms(table: Table, holdout_mask: BoolArray | None) -> list[Histogram]:
    """Return the histogram of each field over the rows of `table` that are not in `holdout_mask`."""
    training_rows = slice(None) if holdout_mask is None else np.flatnonzero(~holdout_mask)
    return [
        Histogram.from_values(field, values[training_rows])
        for field, values in zip(table.schema.fields, table.values, strict=True)
    ]


def _compute_category_bins(category_counts: IntArray) -> tuple[list[float], list[int]]:
    """Return the codes of the most frequent categories, and their row counts."""
    bin_count = min(_MAX_CATEGORY_BINS, np.count_nonzero(category_counts))
    frequent_codes = np.argsort(-category_counts, kind="stable")[:bin_count]
    return frequent_codes.tolist(), category_counts[frequent_codes].tolist()


def _compute_decile_bins(values: FloatArray, row_counts: IntArray | None) -> tuple[list[float], list[int]]:
    """Return the distinct deciles of `values`, and the row count of the bin that ends at each decile."""
    if len(values) == 0:
        return [], []
    sorted_values = np.sort(values)
    cumulative_counts = np.arange(1, len(values) + 1) if row_counts is None else row_counts.cumsum()
    decile_ranks = (_DECILES * cumulative_counts[-1]).astype(np.int64)
    edges = np.unique(sorted_values[cumulative_counts.searchsorted(decile_ranks, "right")])
    last_indices = sorted_values.searchsorted(edges, "right") - 1
    return edges.tolist(), np.diff(cumulative_counts[last_indices], prepend=0).tolist()


class TreeSegments:
    """A partition of the rules into a few subtrees, plus one segment for each override.

    The training counts of small rules are too overfitted to be compared with live traffic, so firing rates are compared
    per segment.

    Attributes:
        nodes: The root node of each segment, in ascending order.
        row_counts: The number of training rows in each segment.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        model = engine.tree_model
        rule_row_counts = np.zeros(model.node_count, np.int64)
        rule_row_counts[model.rule_nodes] = model.training_counts.counts[model.rule_nodes].sum(axis=1)
        subtree_row_counts = engine.tree.sum_subtrees(rule_row_counts)
        self.nodes = np.sort([*_select_segment_roots(engine.tree, subtree_row_counts), *model.overrides])
        self.row_counts: IntArray = subtree_row_counts[self.nodes]
        self._node_by_rule_id = {rule_ref.id: node for node, rule_ref in engine.rule_refs.items()}

    def find_segment_nodes(self, rule_ids: Sequence[str]) -> IntArray:
        """Return the root node of the segment that contains each rule."""
        rule_nodes = [self._node_by_rule_id[rule_id] for rule_id in rule_ids]
        # Nodes are in depth-first order, so a rule belongs to the last segment root at or before its node.
        return self.nodes[self.nodes.searchsorted(rule_nodes, "right") - 1]

    def list_conditions(self, node: int) -> list[Condition]:
        """Return the conditions of the segment whose root is `node`."""
        overrides = self._engine.tree_model.overrides
        if node in overrides:
            return list(overrides[node].conditions)
        tree = self._engine.tree
        builder = self._engine.condition_builder
        path_nodes = np.flatnonzero(tree.subtree_ends[: node + 1] > node).tolist()
        conditions: dict[int, Condition] = {}
        for path_node in path_nodes[1:]:  # The root has no condition.
            field_index = int(tree.field[tree.parent[path_node]])
            conditions[field_index] = builder.build_merged_condition(path_node, conditions.get(field_index))
        return list(conditions.values())


def _select_segment_roots(tree: Tree, subtree_row_counts: IntArray) -> list[int]:
    """Return the roots of disjoint subtrees that cover all leaves, by repeatedly splitting the largest subtree."""
    leaves: list[int] = []
    heap = [(0, 0)]  # (negated row count, node)
    while heap and len(heap) + len(leaves) < _TARGET_SEGMENT_COUNT:
        _, node = heappop(heap)
        if tree.field[node] == NO_INDEX:
            leaves.append(node)
        for child in tree.get_children(node):
            heappush(heap, (-subtree_row_counts[child], child))
    return [*leaves, *(node for _, node in heap)]
