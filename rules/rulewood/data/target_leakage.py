"""Detection of target leakage: a field that reveals the target, such as one filled in after the outcome is known."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress

import numpy as np

from rulewood.core.array_types import FloatArray
from rulewood.data.roles import Role
from rulewood.data.table import Table

_MAX_SAMPLE_ROWS = 50_000
_MIN_ROWS = 50
# A field leaks if it gives less than this fraction of the class changes that a random order would give.
# With two balanced classes, that corresponds to an accuracy of about 97%.
_MAX_CHANGE_RATIO = 0.1
_QUARTILES = (0.25, 0.5, 0.75)
_WARNING = "predicts the target almost alone: a possible leak. Ignore it if it is not known at the time of deciding"


def flag_target_leakage(table: Table, roles: Sequence[Role]) -> list[Role]:
    """Return `roles`, with a warning added to each field that almost determines the target."""
    leaking_names = _find_leaking_fields(table)
    return [
        role.model_copy(update={"warnings": (*role.warnings, _WARNING)}) if role.name in leaking_names else role
        for role in roles
    ]


def _find_leaking_fields(table: Table) -> set[str]:
    """Return the names of the fields for which the class rarely changes between rows that are sorted by the field.

    Missing values sort together, so this also detects a field that leaks by being missing. In regression, the target's
    quartiles serve as classes.
    """
    # Shuffling puts rows with equal values in random order.
    sample_rows = np.random.default_rng(0).permutation(len(table))[:_MAX_SAMPLE_ROWS]
    if table.group_hashes is not None:
        # The rows of a group may share their values and their target, so only one of them is evidence.
        group_hashes = table.group_hashes[sample_rows]
        is_representative = group_hashes == 0
        is_representative[np.unique(group_hashes, return_index=True)[1]] = True
        sample_rows = sample_rows[is_representative]
    if len(sample_rows) < _MIN_ROWS:
        return set()
    classes = table.targets[sample_rows]
    if table.schema.is_regression:
        classes = np.searchsorted(np.quantile(classes, _QUARTILES), classes)
    class_fractions = np.bincount(classes) / len(sample_rows)
    expected_changes = len(sample_rows) * (1 - (class_fractions**2).sum())
    min_changes = len(np.unique(classes)) - 1

    def is_leaking(values: FloatArray) -> bool:
        order = values[sample_rows].argsort(kind="stable")
        change_count = np.count_nonzero(np.diff(classes[order]))
        return bool(change_count - min_changes < _MAX_CHANGE_RATIO * (expected_changes - min_changes))

    with ThreadPoolExecutor() as executor:
        leaking_fields = compress(table.schema.fields, executor.map(is_leaking, table.values))
        return {field.name for field in leaking_fields}
