"""A slow, direct implementation of C4.5: the oracle for the kernels. A row is (values, class index, weight)."""

from dataclasses import dataclass, field
from itertools import pairwise
from math import isnan, log2, sqrt

EPSILON = 1e-6
CONFIDENCE = 0.25
Z = 0.6744897501960817  # The standard normal quantile at 1 - CONFIDENCE.


@dataclass
class Node:
    attribute: int | None = None
    threshold: float | None = None
    children: list = field(default_factory=list)


def compute_entropy(weights):
    """Return the entropy in bits, multiplied by the total weight."""
    return sum(-weight * log2(weight / sum(weights)) for weight in weights if weight > EPSILON)


def sum_weights(rows):
    return sum(weight for _, _, weight in rows)


def estimate_extra_errors(weight, errors):
    """Return C4.5's pessimistic increment to the `errors` observed in a leaf of total `weight`."""
    if errors == 0:
        return weight * (1 - CONFIDENCE ** (1 / weight))
    if errors < 1:
        at_zero = estimate_extra_errors(weight, 0)
        at_one = estimate_extra_errors(weight, 1)
        return at_zero + errors * (at_one - at_zero)
    corrected_errors = errors + 0.5
    if corrected_errors >= weight:
        return max(weight - errors, 0)
    margin = Z * sqrt(corrected_errors * (1 - corrected_errors / weight) + Z * Z / 4)
    return weight * (corrected_errors + Z * Z / 2 + margin) / (weight + Z * Z) - errors


class NaiveC45:
    """Grows, collapses and prunes a tree on construction. A numeric attribute has a category count of 0."""

    def __init__(self, values, category_counts, classes, class_count, min_branch=2):
        self.category_counts = list(category_counts)
        self.class_count = class_count
        self.min_branch = min_branch
        self.rows = [(row, label, 1.0) for row, label in zip(values.T.tolist(), classes.tolist(), strict=True)]
        self.known_values = [[value for value in column if not isnan(value)] for column in values.tolist()]
        self.root = self.grow_subtree(self.rows)
        self.collapse_subtree(self.root, self.rows)
        self.prune_subtree(self.root, self.rows)

    def sum_class_weights(self, rows):
        class_weights = [0.0] * self.class_count
        for _, label, weight in rows:
            class_weights[label] += weight
        return class_weights

    def count_errors(self, rows):
        return max(sum_weights(rows) - max(self.sum_class_weights(rows)), 0)

    def partition_known_rows(self, node, rows):
        branches = [[] for _ in range(self.category_counts[node.attribute] or 2)]
        for row in rows:
            value = row[0][node.attribute]
            if not isnan(value):
                branch_index = int(value if node.threshold is None else value > node.threshold)
                branches[branch_index].append(row)
        return branches

    def partition_rows(self, node, rows):
        """Return each branch's rows. A row with a missing value is divided among the nonempty branches by weight."""
        branches = self.partition_known_rows(node, rows)
        known_weight = sum(map(sum_weights, branches))
        missing_rows = [row for row in rows if isnan(row[0][node.attribute])]
        for branch in branches:
            if branch:
                branch_weight = sum_weights(branch)
                for values, label, weight in missing_rows:
                    branch.append((values, label, weight * branch_weight / known_weight))
        return branches

    def find_numeric_split(self, attribute, rows):
        """Return the best split and its gain after the MDL penalty, or None."""
        known_rows = [row for row in rows if not isnan(row[0][attribute])]
        known_rows.sort(key=lambda row: row[0][attribute])
        min_side_weight = 0.1 * sum_weights(known_rows) / self.class_count
        min_side_weight = self.min_branch if min_side_weight <= self.min_branch + EPSILON else min(min_side_weight, 25)
        max_magnitude = max(map(abs, self.known_values[attribute]), default=0)
        min_distance = 1e-5 * min(1, max_magnitude)
        total_weight = sum_weights(rows)
        class_weights = self.sum_class_weights(known_rows)
        left = [0.0] * self.class_count
        candidate_count = 0
        best_gain = 0
        midpoint = None
        for (values, label, weight), (next_values, _, _) in pairwise(known_rows):
            left[label] += weight
            right = [total - left_weight for total, left_weight in zip(class_weights, left, strict=True)]
            are_distinct = values[attribute] + min_distance < next_values[attribute]
            if are_distinct and min(sum(left), sum(right)) > min_side_weight - EPSILON:
                candidate_count += 1
                gain = (compute_entropy(class_weights) - compute_entropy(left) - compute_entropy(right)) / total_weight
                if gain - best_gain > EPSILON:
                    best_gain = gain
                    midpoint = (values[attribute] + next_values[attribute]) / 2
        if midpoint is None:
            return None
        penalised_gain = best_gain - log2(candidate_count) / total_weight
        if penalised_gain < EPSILON:
            return None
        threshold = max(value for value in self.known_values[attribute] if value <= midpoint)
        return Node(attribute, threshold), penalised_gain

    def find_nominal_split(self, attribute, rows):
        """Return the multiway split and its gain, or None if fewer than two branches reach `min_branch`."""
        branches = self.partition_known_rows(Node(attribute), rows)
        if sum(sum_weights(branch) > self.min_branch - EPSILON for branch in branches) < 2:
            return None
        known_rows = [row for branch in branches for row in branch]
        entropy_before = compute_entropy(self.sum_class_weights(known_rows))
        entropy_after = sum(compute_entropy(self.sum_class_weights(branch)) for branch in branches)
        return Node(attribute), (entropy_before - entropy_after) / sum_weights(rows)

    def grow_subtree(self, rows):
        total_weight = sum_weights(rows)
        if self.count_errors(rows) < EPSILON or total_weight < 2 * self.min_branch - EPSILON:
            return Node()
        splits = []
        for attribute, category_count in enumerate(self.category_counts):
            find_split = self.find_nominal_split if category_count else self.find_numeric_split
            if split := find_split(attribute, rows):
                splits.append(split)

        # High-cardinality attributes are excluded from the average gain, unless there are no others.
        is_high_cardinality = [count > 0.3 * len(self.rows) - EPSILON for count in self.category_counts]
        gains = [gain for node, gain in splits if all(is_high_cardinality) or not is_high_cardinality[node.attribute]]
        if not gains:
            return Node()
        average_gain = sum(gains) / len(gains)

        best_node = Node()
        best_ratio = 0
        for node, gain in splits:
            branch_weights = [sum_weights(branch) for branch in self.partition_known_rows(node, rows)]
            missing_weight = total_weight - sum(branch_weights)
            ratio = gain * total_weight / compute_entropy([*branch_weights, missing_weight])
            if gain >= average_gain - 1e-3 and ratio - best_ratio > EPSILON:
                best_node = node
                best_ratio = ratio
        if best_ratio:
            best_node.children = [self.grow_subtree(branch) for branch in self.partition_rows(best_node, rows)]
        return best_node

    def iterate_children(self, node, rows):
        """Yield each child with the rows that reach it."""
        if node.children and rows:
            yield from zip(node.children, self.partition_rows(node, rows), strict=True)

    def sum_over_leaves(self, measure, node, rows):
        if not node.children:
            return measure(rows)
        return sum(self.sum_over_leaves(measure, child, branch) for child, branch in self.iterate_children(node, rows))

    def collapse_subtree(self, node, rows):
        """Remove the splits that do not reduce the training errors."""
        if self.sum_over_leaves(self.count_errors, node, rows) >= self.count_errors(rows) - 1e-3:
            node.children = []
        for child, branch in self.iterate_children(node, rows):
            self.collapse_subtree(child, branch)

    def estimate_errors(self, rows):
        weight = sum_weights(rows)
        if weight <= EPSILON:
            return 0
        errors = self.count_errors(rows)
        return errors + estimate_extra_errors(weight, errors)

    def prune_subtree(self, node, rows):
        """Apply pessimistic pruning with subtree raising, bottom up."""
        if not node.children:
            return
        largest_child = None
        max_weight = 0
        for child, branch in self.iterate_children(node, rows):
            self.prune_subtree(child, branch)
            if sum_weights(branch) > max_weight - EPSILON:
                largest_child = child
                max_weight = sum_weights(branch)
        subtree_errors = self.sum_over_leaves(self.estimate_errors, node, rows)
        raised_errors = self.sum_over_leaves(self.estimate_errors, largest_child, rows)
        if self.estimate_errors(rows) < min(subtree_errors, raised_errors) + 0.1 + EPSILON:
            node.children = []
        elif raised_errors < subtree_errors + 0.1 + EPSILON:
            node.attribute = largest_child.attribute
            node.threshold = largest_child.threshold
            node.children = largest_child.children
            self.prune_subtree(node, rows)

    def iterate_nodes(self, node, rows):
        """Yield splits as (attribute, threshold) and leaves as class weights, depth first."""
        if not node.children:
            yield self.sum_class_weights(rows)
            return
        yield node.attribute, node.threshold
        for child, branch in self.iterate_children(node, rows):
            yield from self.iterate_nodes(child, branch)
