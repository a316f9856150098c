"""Calibrated probabilities: each split moves its parent's estimate by only part of the difference that it observed.

This is hierarchical shrinkage (Agarwal et al., 2022), with the sample size of a split taken as that of the contrast
between a child and its siblings. Stored versions compute their probabilities here, so the formula must never change.
"""

from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.lazy_matrix import create_matrix, is_large_shape
from rulewood.core.schema import FrozenModel
from rulewood.core.sparse_matrix import accumulate_matrix, find_entries
from rulewood.core.tree import NO_INDEX, TOLERANCE, Tree

# No class falls below this fraction of what an m-estimate with at most _FLOOR_PSEUDO_ROWS gives an unseen class.
_FLOOR_FRACTION = 0.5
_FLOOR_PSEUDO_ROWS = 2
# The shrinkage of a split fades around this log-likelihood gain, in nats, so that overwhelming evidence counts in full.
# The best split of pure noise gains under about 10.
_CONVINCING_GAIN = 15
# From this many classes, one NumPy call per node is faster than several passes over all nodes.
_MIN_CLASSES_FOR_NODE_LOOP = 300

_NonPositiveFloat = Annotated[float, Field(le=0, allow_inf_nan=False)]
_NonNegativeFloat = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Calibration(FrozenModel):
    """The parameters that training chose for turning a tree's counts into predictions."""

    shrinkage: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """The number of rows at which a weak split keeps half of its observed effect. If null, the m-estimate is used."""
    residual_quantiles: tuple[_NonPositiveFloat, _NonNegativeFloat] | None = None
    """In regression, the 2.5% and 97.5% quantiles of the cross-validated residuals, in units of their rule's scale."""
    class_totals: tuple[_NonNegativeFloat, ...] | None = None
    """In an edited classifier, the training weight of each class before the first edit. The probabilities then come
    from the tree's weights and `override_counts`, so recounting the rules does not change them."""
    override_counts: tuple[tuple[_NonNegativeFloat, ...], ...] | None = None
    """In an edited classifier, the training weight by override and class when each override was added."""


NO_CALIBRATION = Calibration()


def compute_shrunk_probabilities(parents: IntArray, weights: FloatArray, shrinkages: FloatArray) -> FloatArray:
    """Return the probabilities of every node for each shrinkage, with shape (shrinkage_count, node_count, class_count).

    Args:
        parents: Shape (node_count,). The parent of each node of a tree, which is NO_INDEX at the root.
        weights: Shape (node_count, class_count). The training weight at each node, in rows.
        shrinkages: Shape (shrinkage_count,), in rows.
    """
    return _shrink_weights(parents, weights, _sum_sibling_weights(parents, weights), shrinkages)


def create_shrunk_matrix(tree: Tree, shrinkage: float) -> FloatArray:
    """Return the probabilities for one shrinkage, with shape (node_count, class_count), which are lazy if large."""
    source = partial(_compute_node_probabilities, tree, _sum_sibling_weights(tree.parent, tree.weights), shrinkage)
    return create_matrix(source, *tree.weights.shape)


def _compute_node_probabilities(
    tree: Tree, sibling_weights: FloatArray, shrinkage: float, nodes: IntArray
) -> FloatArray:
    """Return the probabilities of `nodes`, which depend only on those nodes and their ancestors."""
    sorted_nodes = np.sort(np.append(nodes, 0))
    is_on_path = sorted_nodes.searchsorted(np.arange(len(tree.parent))) < sorted_nodes.searchsorted(tree.subtree_ends)
    path_nodes = np.flatnonzero(is_on_path)
    parents = np.append(NO_INDEX, path_nodes.searchsorted(tree.parent[path_nodes[1:]]))
    weights = np.asarray(tree.weights[path_nodes])
    probabilities = _shrink_weights(parents, weights, np.asarray(sibling_weights[path_nodes]), np.array([shrinkage]))
    node_probabilities: FloatArray = probabilities[0].take(path_nodes.searchsorted(nodes), axis=0)
    return node_probabilities


def _sum_sibling_weights(parents: IntArray, weights: FloatArray) -> FloatArray:
    """Return, for each node, the total weights of its parent's children."""
    # An edit recounts the children of a split but not the split itself, so a child is compared with its siblings.
    if not is_large_shape(*weights.shape):
        child_weights = np.zeros_like(weights)
        np.add.at(child_weights, parents[1:], weights[1:])
        return child_weights[parents]
    child_indices, class_indices, values = find_entries(weights[1:])
    return accumulate_matrix(weights.shape, parents[1:][child_indices], class_indices, values)[parents]


def _shrink_weights(
    parents: IntArray, weights: FloatArray, sibling_weights: FloatArray, shrinkages: FloatArray
) -> FloatArray:
    node_count = len(parents)
    node_totals = weights.sum(axis=1)
    sibling_totals = sibling_weights.sum(axis=1).clip(TOLERANCE)
    frequencies = weights / node_totals.clip(TOLERANCE)[:, None]
    effects = frequencies - sibling_weights / sibling_totals[:, None]
    contrast_sizes = (node_totals * (1 - node_totals / sibling_totals)).clip(0)

    # The extra last node stays zero, and is where NO_INDEX points.
    path_sums = np.zeros((len(shrinkages), node_count + 1, weights.shape[1]))
    gains = _compute_total_entropies(sibling_weights) - _compute_total_entropies(weights)
    gains -= _compute_total_entropies(sibling_weights - weights)
    split_shrinkages = shrinkages[:, None] * np.exp(-((gains / _CONVINCING_GAIN) ** 2))
    retained_fractions = contrast_sizes / (contrast_sizes + split_shrinkages).clip(TOLERANCE)
    path_sums[:, :node_count] = retained_fractions[:, :, None] * effects
    path_sums[:, 0] = frequencies[0]
    _accumulate_along_paths(path_sums, parents)

    # An empty node predicts as its parent does.
    floor_totals = np.where(node_totals < TOLERANCE, sibling_totals, node_totals)
    pseudo_rows = np.minimum(shrinkages, _FLOOR_PSEUDO_ROWS)[:, None]
    floors = _FLOOR_FRACTION * pseudo_rows / (pseudo_rows + floor_totals)
    probabilities: FloatArray = np.maximum(path_sums[:, :node_count], floors[:, :, None] * frequencies[0])
    probabilities /= probabilities.sum(axis=2, keepdims=True)
    return probabilities


def _compute_total_entropies(weights: FloatArray) -> FloatArray:
    """Return each row's entropy times its total weight, in nats, for `weights` of shape (node_count, class_count)."""
    totals = weights.sum(axis=1)
    log_weights = np.log(weights, out=np.zeros_like(weights), where=weights > 0)
    entropies: FloatArray = totals * np.log(totals.clip(TOLERANCE)) - np.einsum("nc,nc->n", weights, log_weights)
    return entropies


def _accumulate_along_paths(path_sums: FloatArray, parents: IntArray) -> None:
    """Add to each node's entries those of its ancestors. `path_sums` has shape (_, node_count + 1, class_count)."""
    if path_sums.shape[2] >= _MIN_CLASSES_FOR_NODE_LOOP:
        for node, parent in enumerate(parents.tolist()):
            path_sums[:, node] += path_sums[:, parent]
        return
    # Pointer jumping: each pass doubles the length of the summed paths.
    ancestors = np.append(parents, NO_INDEX)
    while ancestors.max() != NO_INDEX:
        path_sums += path_sums.take(ancestors, axis=1)
        ancestors = ancestors[ancestors]
