"""Route one record through a tree. The inference engine and exported Python modules both run this code.

This source is copied into each exported module with `missing="blend"`. It must run on Python 3.11 with only the
standard library, and each import must be on one line.
"""

from math import sqrt

# One entry per field: an int for a category code, a float for a number or a time, or None for an unknown value.
EncodedValues = list[float | None]

# By node: None for a leaf, and otherwise (field index, threshold, child node of each slot). The threshold of a split on
# categories is ignored. These are plain tuples because CPython unpacks them faster than named tuples.
NodeSplits = list[tuple[int, float, list[int]] | None]


def mask_override_categories(encoded_values: EncodedValues, training_category_counts: dict[int, int]) -> EncodedValues:
    """Return a copy in which the categories that only overrides name are unknown, as they are to the tree.

    `training_category_counts` has an entry, by field index, for each field that has such categories.
    """
    masked_values = encoded_values.copy()
    for field_index, category_count in training_category_counts.items():
        if (masked_values[field_index] or 0) >= category_count:
            masked_values[field_index] = None
    return masked_values


def descend_tree(splits: NodeSplits, node: int, encoded_values: EncodedValues) -> int:
    """Return the leaf that the record reaches from `node`, or the first split at which its value is unknown."""
    while split := splits[node]:
        field_index, threshold, children = split
        value = encoded_values[field_index]
        if value is None:
            break
        slot = value if type(value) is int else value > threshold
        node = children[slot]
    return node


def compute_leaf_weights(
    splits: NodeSplits, branch_fractions: list[float], encoded_values: EncodedValues
) -> dict[int, float]:
    """Return the fraction of the record that reaches each leaf, by descending weight and then by node.

    An unknown value follows every branch. `branch_fractions` has each node's fraction of its parent's training weight.
    """
    reached_leaves = []
    stack = [(0, 1.0)]
    while stack:
        node, weight = stack.pop()
        node = descend_tree(splits, node, encoded_values)
        split = splits[node]
        if split is None:
            reached_leaves.append((node, weight))
            continue
        _, _, children = split
        for child in set(children):  # The child of a category group is in several slots.
            if branch_fraction := branch_fractions[child]:
                stack.append((child, weight * branch_fraction))
    return dict(sorted(reached_leaves, key=lambda leaf_and_weight: (-leaf_and_weight[1], leaf_and_weight[0])))


def mix_intervals(weights: list[float], predictions: list[tuple[float, float, float]]) -> list[float]:
    """Return the 95% interval of a weighted mean of (outcome, low, high) predictions. Disagreement widens it."""
    rules = [(weight, *prediction) for weight, prediction in zip(weights, predictions, strict=True)]
    mean = sum(weight * outcome for weight, outcome, _, _ in rules)
    # The factor is the square of the standard normal distribution's 97.5% quantile.
    disagreement = 1.96**2 * sum(weight * (outcome - mean) ** 2 for weight, outcome, _, _ in rules)
    lower_margin = sqrt(disagreement + sum(weight * (outcome - low) ** 2 for weight, outcome, low, _ in rules))
    upper_margin = sqrt(disagreement + sum(weight * (high - outcome) ** 2 for weight, outcome, _, high in rules))
    lowest = min(low for _, low, _ in predictions)
    highest = max(high for _, _, high in predictions)
    return [max(mean - lower_margin, lowest), min(mean + upper_margin, highest)]
