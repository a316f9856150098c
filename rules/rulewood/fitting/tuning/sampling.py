"""The rows that algorithm tuned cross-validates on, and their folds. Both are chosen by hash, never by position."""

from dataclasses import replace

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.data.holdout import compute_validation_hashes
from rulewood.data.table import Table

FOLD_COUNT = 5
# With fewer rows or groups than this, cross-validation is too noisy to choose anything.
MIN_ROWS_FOR_TUNING = 50
MIN_GROUPS_FOR_TUNING = 10
_MAX_TUNING_ROWS = 20_000


def compute_sampling_fractions(class_row_counts: IntArray) -> FloatArray:
    """Return the fraction of each class's rows to tune on. Of two classes, each gets half of the rows if it can."""
    if len(class_row_counts) == 2 and class_row_counts.sum() > _MAX_TUNING_ROWS:
        class_limit = max(_MAX_TUNING_ROWS // 2, _MAX_TUNING_ROWS - class_row_counts.min())
        fractions: FloatArray = np.minimum(1, class_limit / class_row_counts.clip(1))
        return fractions
    return np.full(len(class_row_counts), min(1, _MAX_TUNING_ROWS / class_row_counts.sum()))


def sample_rows(table: Table, fractions: FloatArray) -> Table:
    """Return the given fraction of each class's rows, weighted so that the classes keep their proportions."""
    if (fractions == 1).all():
        return table
    sample = table.take_rows(np.flatnonzero(compute_validation_hashes(table) < fractions[table.class_indices]))
    if (fractions == fractions[0]).all():
        return sample
    weights = (fractions.max() / fractions)[sample.class_indices]
    return replace(sample, weights=weights if sample.weights is None else weights * sample.weights)


def assign_folds(table: Table) -> IntArray | None:
    """Return each row's fold, stratified by class, or None if the table is too small to cross-validate.

    Rows that have the same hash, such as those with the same key, are in the same fold.
    """
    _, row_groups = np.unique(compute_validation_hashes(table), return_inverse=True)
    group_count = row_groups.max() + 1
    if len(table) < MIN_ROWS_FOR_TUNING or group_count < MIN_GROUPS_FOR_TUNING:
        return None
    group_classes = np.zeros(group_count, np.int64)
    np.maximum.at(group_classes, row_groups, table.class_indices)
    group_folds = np.empty(group_count, np.int64)
    group_folds[group_classes.argsort(kind="stable")] = np.arange(group_count) % FOLD_COUNT
    return group_folds[row_groups]
