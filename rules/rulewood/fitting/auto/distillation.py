"""Grow a tree on synthetic rows that teachers label, so that it has enough data even in its deepest nodes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.tree import Tree
from rulewood.fitting.auto.ensembles import Ensemble, SoftLabelDataset
from rulewood.fitting.auto.teachers import Teacher
from rulewood.fitting.context import TrainingContext
from rulewood.fitting.missing_values import MissingValueEncoder
from rulewood.fitting.tuning.candidates import Candidate
from rulewood.grower.params import WeightedSample
from rulewood.grower.routing import find_leaves

_SYNTHETIC_ROWS_PER_REAL_ROW = 10
_MIN_SYNTHETIC_ROWS = 10_000
_MAX_SYNTHETIC_ROWS = 150_000
# The limit on synthetic rows x (columns + classes).
_MAX_SYNTHETIC_VALUES = 10_000_000
# This many trees of the forest each define an order in which similar rows are close together.
_ORDERING_TREE_COUNT = 20
# With more than two classes, a probability below this is rounded at random, which limits the instances per row.
_MIN_INSTANCE_PROBABILITY = 0.1


def count_synthetic_rows(sample: WeightedSample, row_count: int) -> int:
    """Return the number of synthetic rows for `row_count` real rows that have the columns and classes of `sample`."""
    return min(
        max(_SYNTHETIC_ROWS_PER_REAL_ROW * row_count, _MIN_SYNTHETIC_ROWS),
        _MAX_SYNTHETIC_ROWS,
        _MAX_SYNTHETIC_VALUES // (len(sample.values) + sample.class_count),
    )


def build_distillation_sample(
    real_sample: WeightedSample, encoder: MissingValueEncoder, teachers: Sequence[Teacher], synthetic_row_count: int
) -> WeightedSample:
    """Return the real and synthetic rows, labelled by the mean of `teachers`, with the total weight of `real_sample`.

    Both samples have the original fields. The teachers read the columns of `encoder`.
    """
    rng = np.random.default_rng(0)
    rows, real_labels = SoftLabelDataset.from_sample(real_sample)
    source_rows = np.arange(synthetic_row_count) % len(real_labels)
    partner_rows = _draw_partner_rows(encoder.encode_sample(rows).values, teachers[0].forest, source_rows, rng)

    # Each synthetic row copies about half of its fields from its source row, and the rest from its partner.
    is_from_partner = rng.random((len(rows.values), synthetic_row_count)) < 0.5
    synthetic_values = np.where(is_from_partner, rows.values[:, partner_rows], rows.values[:, source_rows])
    source_rows = np.append(np.arange(len(real_labels)), source_rows)
    sample = rows._replace(
        values=np.append(rows.values, synthetic_values, axis=1),
        classes=rows.classes[source_rows],
        weights=rows.weights[source_rows],
        row_indices=np.arange(len(source_rows)),
    )

    encoded_values = encoder.encode_sample(sample).values
    soft_labels = np.zeros((len(source_rows), sample.class_count))
    for teacher in teachers:
        soft_labels += teacher.predict_probabilities(encoded_values) / len(teachers)
    if sample.class_count > 2:
        soft_labels = _round_small_probabilities(soft_labels, rng)
    soft_labels *= real_labels.sum(axis=1, keepdims=True)[source_rows]
    return sample.expand_soft_labels(soft_labels * real_labels.sum() / soft_labels.sum())


def grow_distilled_tree(context: TrainingContext) -> Tree:
    """Return an unpruned binary tree, for a context whose sample is an encoded distillation sample."""
    candidate = Candidate()
    params = candidate.build_params(context)
    # The teachers' labels have no sampling noise, so branches can be smaller and need no guard against chance.
    params = params._replace(use_mdl_correction=False, min_branch_weight=params.min_branch_weight // 2)
    tree = candidate.grow_tree(context, params)
    return context.recompute_weights(tree) if context.has_missing_values else tree


def blend_samples(
    distillation_sample: WeightedSample, real_sample: WeightedSample, real_share: float
) -> WeightedSample:
    """Return the union of two samples of equal weight, in which `real_sample` has `real_share` of that weight.

    The real rows keep their row indices, which refer to the training table. The other rows are numbered after them.
    """
    first_distillation_row = real_sample.row_indices.max() + 1
    weights = np.append(real_sample.weights * real_share, distillation_sample.weights * (1 - real_share))
    sample = real_sample._replace(
        values=np.append(real_sample.values, distillation_sample.values, axis=1),
        classes=np.append(real_sample.classes, distillation_sample.classes),
        weights=np.rint(weights).astype(np.int64),
        row_indices=np.append(real_sample.row_indices, first_distillation_row + distillation_sample.row_indices),
    )
    return sample.take_instances(sample.weights > 0)


def blend_node_weights(tree: Tree, real_weights: FloatArray, real_share: float) -> Tree:
    """Return the distilled `tree` with the node weights that the result of `blend_samples` would give it."""
    return replace(tree, weights=(1 - real_share) * tree.weights + real_share * real_weights)


def _draw_partner_rows(
    values: FloatArray, forest: Ensemble, source_rows: IntArray, rng: np.random.Generator
) -> IntArray:
    """Return a partner for each of `source_rows`, which index the columns of `values`.

    The partner's distance from the source, in the leaf order of one tree of `forest`, is log-uniform, so most partners
    are similar to their source.
    """
    row_count = values.shape[1]
    members = forest.members[:_ORDERING_TREE_COUNT]
    partner_batches = []
    for member, batch in zip(members, np.array_split(source_rows, len(members)), strict=True):
        rows_by_leaf = find_leaves(member.tree, values).argsort(kind="stable")
        source_positions = rows_by_leaf.argsort()[batch]
        distances = (row_count ** rng.random(len(batch))).astype(np.int64)
        signs = rng.choice([-1, 1], len(batch))
        partner_batches.append(rows_by_leaf[(source_positions + distances * signs) % row_count])
    return np.concatenate(partner_batches)


def _round_small_probabilities(probabilities: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Round each small probability to 0 or to `_MIN_INSTANCE_PROBABILITY`, so that its expected value is unchanged."""
    is_kept = rng.random(probabilities.shape) * _MIN_INSTANCE_PROBABILITY < probabilities
    return np.where(is_kept, probabilities.clip(_MIN_INSTANCE_PROBABILITY), 0.0)
